package websocket

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/websocket/wsclient"
)

func TestFrameOverMaxBodyIsRefused(t *testing.T) {
	t.Parallel()
	gw, _ := setup(t, block("limits", "max_body 100000"))
	s := wsclient.Dial(t, gw.Client)
	frame := func(length int) string {
		const start = `{"type":"response.create","model":"m","input":"`
		return start + strings.Repeat("x", length-len(start)-2) + `"}`
	}

	s.SendRaw(t, frame(100001))
	s.Finish(t).WantError(t, http.StatusRequestEntityTooLarge, "request_too_large", "")
	s.SendRaw(t, frame(100000))
	s.Finish(t).OK(t)

	// The server may hang up before the end of this one.
	_ = s.Write(t.Context(), websocket.MessageText, []byte(frame(2*100000+1<<20+2)))
	s.WantClose(t, websocket.StatusMessageTooBig)
}

func TestPromptLimitsIncludeRememberedContext(t *testing.T) {
	t.Parallel()
	gw, up := setup(t, block("limits", "max_messages 4", "max_prompt_length 10000"))
	s := wsclient.Dial(t, gw.Client)
	long := strings.Repeat("x", 6000)

	s.Turn(t, next(s.Create(t, unstored), "3", "4", "5")).WantError(t, http.StatusBadRequest, "", "input")
	warm := s.Create(t, M{"generate": false, "store": false, "input": long})
	s.Turn(t, next(warm, long)).WantError(t, http.StatusBadRequest, "", "input")
	Equal(t, "upstream calls", up.Count(), 1)
}

func TestConcurrencyCountsTurnsAndNotSockets(t *testing.T) {
	t.Parallel()
	gw, up := setup(t, block("limits", "max_concurrent 1"))
	busy, idle := wsclient.Dial(t, gw.Client), wsclient.Dial(t, gw.Client)
	gate := startTurn(t, busy, up, hello)

	idle.Turn(t, hello).WantError(t, http.StatusTooManyRequests, "rate_limit_exceeded", "")
	gw.Send(t, false, hello).WantError(t, http.StatusTooManyRequests, "rate_limit_exceeded", "")
	wsclient.Dial(t, gw.As(SecondUser)).Create(t, hello)

	finishTurn(t, busy, gate)
	idle.Create(t, hello)
}

func TestOnlySoManyFramesMayWait(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	s := wsclient.Dial(t, gw.Client)
	startTurn(t, s, up, hello)

	for range 65 {
		s.Send(t, hello)
	}
	s.WantClose(t, websocket.StatusPolicyViolation)
	Receive(t, "the upstream call to end", up.Last(t).Abandoned)
}

// An upstream that never ends shows whether the gateway reads on regardless.
func TestSlowReaderHoldsTheUpstreamBack(t *testing.T) {
	t.Parallel()
	// The kernel's buffers on the two connections take some tens of megabytes at most.
	const tooMuch = 128 << 20
	chunk := "data: " + Chunk(M{"content": strings.Repeat("x", 8<<10)}, "") + "\n\n"
	accepted := make(chan int, 1)
	upstream := Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		sent := 0
		for ; sent < tooMuch; sent += len(chunk) {
			// A loaded machine can only make this stop early, never fail.
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Second))
			if _, err := io.WriteString(w, chunk); err != nil {
				break
			}
		}
		accepted <- sent
	}))
	gw := Gateway(t, "upstream "+upstream+"\n"+block("limits", "max_response_length 1GiB"))

	wsclient.Dial(t, gw.Client).Send(t, unstored)
	if sent := Receive(t, "the upstream to stall", accepted); sent >= tooMuch {
		t.Errorf("the gateway took %d bytes for a client that reads nothing", sent)
	}
}
