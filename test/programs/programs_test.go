package programs

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"
)

func TestMain(m *testing.M) { os.Exit(RunOffline(m)) }

func TestOnlyLoopbackIsUp(t *testing.T) {
	RequireOffline(t)
	interfaces, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	for _, each := range interfaces {
		if up, loopback := each.Flags&net.FlagUp != 0, each.Flags&net.FlagLoopback != 0; up != loopback {
			t.Errorf("interface %s has flags %s", each.Name, each.Flags)
		}
	}
}

// ending records how a helper ends its test.
type ending struct {
	testing.TB
	how chan string
}

func (e ending) Skipf(format string, args ...any)  { e.end("skip: " + fmt.Sprintf(format, args...)) }
func (e ending) Fatalf(format string, args ...any) { e.end("fail: " + fmt.Sprintf(format, args...)) }

func (e ending) end(how string) {
	e.how <- how
	runtime.Goexit()
}

func TestMissingProgramFailsOnlyInCI(t *testing.T) {
	for ci, want := range map[string]string{"": "skip: no-such-program", "true": "fail: no-such-program"} {
		t.Setenv("CI", ci)
		test := ending{t, make(chan string)}
		go func() { test.how <- Find(test, "no-such-program") }()
		if got := <-test.how; !strings.HasPrefix(got, want) {
			t.Errorf("with CI=%q: got %q, want %q", ci, got, want)
		}
	}
}

func TestCommandHidesTheEnvironment(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "private")
	output, err := Command(t, "env").Output()
	if err != nil || !strings.Contains(string(output), "PATH=") || strings.Contains(string(output), "private") {
		t.Errorf("env printed %q, %v", output, err)
	}
}
