package websocket

import (
	"net/http"
	"strings"
	"testing"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/websocket/wsclient"
)

func TestMain(m *testing.M) { Main(m) }

const (
	hello    = `{"input":"Hello"}`
	unstored = `{"input":"Hello","store":false}`
)

// setup starts a gateway with one upstream and any further lines of its block.
func setup(t *testing.T, lines ...string) (*Caddy, *Upstream) {
	t.Helper()
	up := NewUpstream(t)
	return Gateway(t, "upstream "+up.URL+"\n"+strings.Join(lines, "\n")), up
}

func block(head string, lines ...string) string {
	return head + " {\n" + strings.Join(lines, "\n") + "\n}\n"
}

// next continues a response, and stores nothing.
func next(previous *Result, input ...any) M {
	return M{"previous_response_id": previous.ID, "input": Input(input...), "store": false}
}

// startTurn leaves a socket in the middle of the answer "before after", which
// goes on when gate is closed.
func startTurn(t *testing.T, s *wsclient.Socket, up *Upstream, body any) (gate chan struct{}) {
	t.Helper()
	gate = make(chan struct{})
	up.Queue(Reply{Text: "before after", Gate: gate, After: 1})
	s.Send(t, body)
	s.Until(t, "output_text.delta")
	return gate
}

func finishTurn(t *testing.T, s *wsclient.Socket, gate chan struct{}) *Result {
	t.Helper()
	close(gate)
	got := s.Finish(t)
	Equal(t, "status", got.Status, "completed")
	Equal(t, "answer", got.Text(), "before after")
	return got
}

func wantForgotten(t *testing.T, s *wsclient.Socket, previous *Result) {
	t.Helper()
	s.Turn(t, next(previous, "Again")).WantError(t, http.StatusBadRequest, "previous_response_not_found", "previous_response_id")
}
