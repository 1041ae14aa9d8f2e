package compliance

import (
	"net/http"
	"testing"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/websocket/wsclient"
)

// unstored continues the response with the id previous, unless that is nil.
func unstored(previous any, input ...any) M {
	return M{"store": false, "previous_response_id": previous, "input": Input(input...)}
}

func wantNotFound(t *testing.T, s *wsclient.Socket, id string) {
	t.Helper()
	s.Turn(t, unstored(id, "Go on")).WantError(t, http.StatusBadRequest, "previous_response_not_found", "previous_response_id")
}

func TestSocketAnswersEachRequestByItself(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	s := wsclient.Dial(t, gw.Client)

	for _, text := range []string{"Port", "Starboard"} {
		wantWholeResponse(t, s.Create(t, unstored(nil, text)))
		Equal(t, "prompt", up.Last(t).Transcript(), []string{"user: " + text})
	}
}

func TestSocketContinuesAnUnstoredResponse(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	s := wsclient.Dial(t, gw.Client)

	first := s.Create(t, unstored(nil, "Port"))
	wantWholeResponse(t, s.Create(t, unstored(first.ID, "Starboard")))
	Equal(t, "prompt", up.Last(t).Transcript(), []string{"user: Port", "assistant: ok", "user: Starboard"})
}

func TestNewSocketRecoversByReplaying(t *testing.T) {
	t.Parallel()
	gw, _ := setup(t)
	first := wsclient.Dial(t, gw.Client).Create(t, unstored(nil, "Port"))
	s := wsclient.Dial(t, gw.Client)

	wantNotFound(t, s, first.ID)
	wantNotFound(t, s, "resp_of_another_server")
	wantWholeResponse(t, s.Create(t, unstored(nil, "Port", first, "Go on")))
}

func TestFailedContinuationEvictsItsResponse(t *testing.T) {
	t.Parallel()
	gw, _ := setup(t)
	s := wsclient.Dial(t, gw.Client)
	first := s.Create(t, unstored(nil, "Port"))

	s.Turn(t, unstored(first.ID, FunctionOutput("call_never_made", "12:04"))).WantError(t, http.StatusBadRequest, "", "")
	wantNotFound(t, s, first.ID)
}

func TestCompactedWindowStartsANewChain(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	window := compact(t, gw, up)

	wantWholeResponse(t, wsclient.Dial(t, gw.Client).Create(t, unstored(nil, &Result{Response: window}, "Go on")))
	Contains(t, "prompt", up.Last(t).Body, "When do we sail?", "We sail at noon.", "Go on")
	Lacks(t, "prompt", up.Last(t).Body, "With the tide.")
}
