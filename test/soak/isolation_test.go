package soak

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

// net/http sends a request again if a reused connection closes with no reply, and
// would go on through every idle connection that it has.
func TestDroppedRequestIsNotSentOnEveryIdleConnection(t *testing.T) {
	const idle, mostSends = 16, 4
	var arrived sync.WaitGroup
	var sends atomic.Int32
	arrived.Add(idle)
	gw := harness.Gateway(t, "upstream "+harness.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "poison") {
			sends.Add(1)
			panic(http.ErrAbortHandler)
		}
		arrived.Done()
		arrived.Wait() // so that each has a connection of its own
		_, _ = io.WriteString(w, plainReply)
	})))
	var served sync.WaitGroup
	for range idle {
		served.Go(func() { gw.Create(t, `{"input":"hi"}`) })
	}
	served.Wait()

	gw.Send(t, false, `{"input":"poison"}`).WantError(t, http.StatusBadGateway, "upstream_error", "")
	if sends.Load() > mostSends {
		t.Errorf("the upstream was sent one prompt %d times", sends.Load())
	}
}

func TestClientThatStopsReadingIsNotTheUpstreamsSilence(t *testing.T) {
	const idleTimeout = 2 * time.Second
	up := harness.NewUpstream(t)
	up.Always(harness.Reply{Text: strings.Repeat(letters(64*kib)+" ", 256)}) // more than the kernel buffers
	gw := harness.Gateway(t, "upstream "+up.URL+" {\nidle_timeout "+idleTimeout.String()+"\n}\nlimits {\nmax_response_length 32MiB\n}")

	live := gw.Unchecked().Open(t, `{"input":"hi","store":false}`)
	time.Sleep(idleTimeout * 3 / 2)
	result := live.Finish(t)
	harness.Equal(t, "error", result.Error.Message, "")
	harness.Equal(t, "output tokens", result.Usage.OutputTokens, 5)
}
