package harness

import (
	"fmt"
	"net/http"
	"testing"
)

func TestMain(m *testing.M) { Main(m) }

func TestCaddyKeepsItsPortAndLatestConfiguration(t *testing.T) {
	t.Parallel()
	site := func(text string) string { return "http:// {\nrespond " + text + "\n}\n" }
	c := Start(t, site("{env.WORD}")+"http://other.test {\nrespond other\n}", Env("WORD=one"))
	served := func(want string) {
		t.Helper()
		Equal(t, "body", c.Do(t, http.MethodGet, "/", nil).Body, want)
	}
	served("one")
	Equal(t, "other site", c.With("Host", "other.test").Do(t, http.MethodGet, "/", nil).Body, "other")

	c.Reload(t, site("two"))
	served("two")
	for _, bad := range []string{"http:// {\nno_such_directive\n}", "http:// {\n@m path_regexp (\nrespond @m x\n}"} {
		if c.TryReload(t, bad) == nil {
			t.Errorf("Caddy took %q", bad)
		}
	}
	c.Restart(t)
	served("two")
	c.Kill(t)
	c.Restart(t)
	served("two")
}

func TestNextRequestAfterAReloadMeetsTheNewConfiguration(t *testing.T) {
	t.Parallel()
	c := Start(t, "http:// {\nrespond first\n}")
	Eventually(t, "the site's and the admin's accept loops are seen", func() bool { return len(c.acceptLoops(t)) == 2 })
	for i := range 30 {
		c.Reload(t, fmt.Sprintf("http:// {\nrespond text%d\n}", i))
		Equal(t, "body", c.Do(t, http.MethodGet, "/", nil).Body, fmt.Sprint("text", i))
	}
}

func TestValidateNamesTheLine(t *testing.T) {
	t.Parallel()
	output, ok := Validate(t, "http:// {\n\tno_such_directive\n}\n")
	Equal(t, "accepted", ok, false)
	Contains(t, "output", output, "Caddyfile:2")
}
