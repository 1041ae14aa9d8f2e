package websocket

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/websocket/wsclient"
)

func TestReloadClosesASocketBetweenTurns(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	busy, idle := wsclient.Dial(t, gw.Client), wsclient.Dial(t, gw.Client)
	gate := startTurn(t, busy, up, hello)
	busy.Send(t, M{"input": "Not for the old upstream"})

	replacement := NewUpstream(t)
	gw.Reload(t, Site("upstream "+replacement.URL))
	idle.WantClose(t, websocket.StatusGoingAway)
	stored := finishTurn(t, busy, gate)
	busy.WantClose(t, websocket.StatusGoingAway)

	wsclient.Dial(t, gw.Client).Create(t, next(stored, "Go on"))
	Equal(t, "context", replacement.Last(t).Transcript(), []string{"user: Hello", "assistant: before after", "user: Go on"})
	Equal(t, "calls to the old upstream", up.Count(), 1)
}

func TestReloadRevokesASocketsKey(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	s := wsclient.Dial(t, gw.As(SecondUser))

	gw.Reload(t, block("http://", block("responses_auth", FirstUser+" "+Key(FirstUser)), block("responses_gateway", "upstream "+up.URL)))
	s.WantClose(t, websocket.StatusGoingAway)
	wantRefused(t, gw.As(SecondUser), http.StatusUnauthorized, "invalid_api_key")
}

func TestFailedReloadLeavesASocketAlone(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	s := wsclient.Dial(t, gw.Client)
	first := s.Create(t, unstored)

	failsLate := block("http://", block("route", block("responses_gateway", "upstream "+up.URL), "@bad path_regexp (", "respond @bad never"))
	if gw.TryReload(t, failsLate) == nil {
		t.Fatal("Caddy loaded a bad configuration")
	}
	s.Create(t, next(first, "Still there?"))
}

// eachAge runs a test on a socket in mid-turn, of this configuration or an earlier one.
func eachAge(t *testing.T, global string, test func(t *testing.T, gw *Caddy, s *wsclient.Socket, gate chan struct{})) {
	for _, age := range []string{"current", "earlier", "removed"} {
		t.Run(age, func(t *testing.T) {
			t.Parallel()
			up := NewUpstream(t)
			gw := Gateway(t, "upstream "+up.URL, Global(global))
			s := wsclient.Dial(t, gw.Client)
			gate := startTurn(t, s, up, hello)
			switch age {
			case "earlier":
				gw.Reload(t, Site("upstream "+up.URL))
			case "removed":
				gw.Reload(t, block("http://", "respond gone"))
			}
			test(t, gw, s, gate)
		})
	}
}

func TestShutdownLetsATurnFinish(t *testing.T) {
	t.Parallel()
	for name, global := range map[string]string{"with no limit": "", "within a grace period": "grace_period 1h"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachAge(t, global, func(t *testing.T, gw *Caddy, s *wsclient.Socket, gate chan struct{}) {
				gw.Signal(t, syscall.SIGTERM)
				gw.AwaitLog(t, func(entry LogEntry) bool { return strings.HasPrefix(entry.Message, "exiting") })
				// A Caddy that did not wait would be gone in milliseconds. No event
				// says that it waits, and a loaded machine cannot make this fail.
				time.Sleep(300 * time.Millisecond)

				finished := finishTurn(t, s, gate)
				s.WantClose(t, websocket.StatusGoingAway)
				gw.Wait(t)
				Contains(t, "log", gw.Log(), finished.ID, "shutdown complete")
			})
		})
	}
}

func TestShutdownEndsATurnAfterTheGracePeriod(t *testing.T) {
	t.Parallel()
	eachAge(t, "grace_period 200ms", func(t *testing.T, gw *Caddy, s *wsclient.Socket, _ chan struct{}) {
		gw.Signal(t, syscall.SIGTERM)
		gw.Wait(t)
		Contains(t, "log", gw.Log(), "shutdown complete")
		if _, frame, err := s.Read(t.Context()); err == nil {
			t.Errorf("the turn went on with %s", frame)
		}
	})
}

func TestShutdownClosesAnIdleSocketWhileStreamsDrain(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	s := wsclient.Dial(t, gw.Client)
	gate := make(chan struct{})
	up.Queue(Reply{Text: "before after", Gate: gate, After: 1})
	stream := gw.Open(t, hello)

	gw.Signal(t, syscall.SIGTERM)
	s.WantClose(t, websocket.StatusGoingAway)
	close(gate)
	Equal(t, "status", stream.Finish(t).Status, "completed")
	gw.Wait(t)
}
