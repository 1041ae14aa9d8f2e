package upstreams

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

// The upstream request is sent from the client's body, which is recycled once output begins.
func TestUpstreamThatAnswersBeforeItHasReadGetsNoLaterRequestsText(t *testing.T) {
	t.Parallel()
	const length = 24 << 20 // more than the sockets hold
	othersDone, received := make(chan struct{}), make(chan []byte, 1)
	eager := harness.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		fmt.Fprintf(w, "data: %s\n\n", textChunk("Hi"))
		_ = control.Flush()
		select {
		case <-othersDone:
		case <-t.Context().Done():
		}
		body, _ := io.ReadAll(r.Body)
		received <- body
		fmt.Fprintf(w, "data: %s\n\ndata: [DONE]\n\n", harness.Chunk(`{}`, "stop"))
	}))
	// On one thread, a pool hands out what it was last given.
	gw := harness.Gateway(t, "upstream "+eager+" {\nmodels test-model\n}", harness.Env("GOMAXPROCS=1"))

	live := gw.Open(t, M{"input": strings.Repeat("Q", length), "store": false})
	live.Until(t, "output_text.delta")
	gw.Send(t, false, M{"model": "no-such-one", "input": strings.Repeat("Z", length), "store": false}).WantError(t, http.StatusNotFound, "model_not_found", "model")
	close(othersDone)

	body := harness.Receive(t, "the request", received)
	harness.Equal(t, "bytes of its own and of the later request", []int{bytes.Count(body, []byte("Q")), bytes.Count(body, []byte("Z"))}, []int{length, 0})
	live.Finish(t).OK(t)
}
