package caddymodule

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
)

var blockSeeds = []string{
	"upstream http://127.0.0.1:1",
	"upstream a http://127.0.0.1:1/v1 {\napi_key k {env.K}\nmodels x* y\nheader_up A \"b c\"\nidle_timeout 1m\n}\nmodel m {\nto a n\ninclude_reasoning\ncontext_window 9\n}",
	"upstream a http://127.0.0.1:1 {\ndialect mistral {\nremove seed\nset seed 1\n}\ntransport http {\ndial_timeout 1s\n}\n}",
	"upstream {env.URL}\nweb_search searxng http://127.0.0.1:1\nweb_search brave {\napi_key k\n}\nopen_pages\nunsupported_tools reject",
	"upstream http://127.0.0.1:1\nstore memory {\nttl 1d\nmax_entries 5\nmax_size 1MiB\n}\nstore_by_default off\nname n",
	"upstream http://127.0.0.1:1\nstore redis redis://127.0.0.1:1 {\nsentinel main 127.0.0.1:2\ntimeout 1s\n}\nseal_key 0123456789abcdef",
	"upstream http://127.0.0.1:1\nstore disk data\nlimits {\nmax_body 1 MiB\nmax_searches 2\n}\nidentity {http.auth.user.id}\nallow_anonymous local",
	"ann key-1 {env.KEY}\nbob key-2", "", "upstream", "model m {\nto nowhere\n}", "limits {\nmax_body -1\n}", "upstream a b c {\n{\n}",
}

var errorPlace = regexp.MustCompile(`Caddyfile:\d+`)

// Only tokens are read. Nothing is provisioned, and no import is followed.
func FuzzCaddyfile(f *testing.F) {
	for _, seed := range blockSeeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, block string) {
		tokens, err := caddyfile.Tokenize([]byte("directive {\n"+block+"\n}\n"), "Caddyfile")
		// These options belong to reverse_proxy's parser, and some of them read files.
		if err != nil || !utf8.ValidString(block) || strings.Contains(block, "tls") {
			return
		}
		checkParser[Handler](t, block, tokens)
		checkParser[Auth](t, block, tokens)
	})
}

// checkParser requires an error that names its line, or else JSON that Caddy
// loads as the same configuration.
func checkParser[T any, P interface {
	*T
	caddyfile.Unmarshaler
}](t *testing.T, block string, tokens []caddyfile.Token) {
	parsed, loaded := P(new(T)), new(T)
	if err := parsed.UnmarshalCaddyfile(caddyfile.NewDispenser(tokens)); err != nil {
		if !errorPlace.MatchString(err.Error()) {
			t.Errorf("the error %q has no line, for %q", err, block)
		}
		return
	}
	adapted, err := json.Marshal(parsed)
	if err != nil {
		t.Fatalf("%q has no JSON form: %v", block, err)
	}
	if err := caddy.StrictUnmarshalJSON(adapted, loaded); err != nil {
		t.Fatalf("%s does not load: %v", adapted, err)
	}
	if again, _ := json.Marshal(loaded); !bytes.Equal(again, adapted) {
		t.Errorf("%q changes when it is loaded\nfrom %s\n  to %s", block, adapted, again)
	}
	if h, ok := any(loaded).(*Handler); ok && h.check() != nil {
		t.Errorf("%q is accepted, but its JSON is not: %v", block, h.check())
	}
}
