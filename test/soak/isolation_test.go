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

// gatewayWithIdleConnections has an upstream that hangs up on the requests that drop picks.
func gatewayWithIdleConnections(t *testing.T, drop func(r *http.Request, body string) bool) *harness.Caddy {
	const idle = 16
	var arrived sync.WaitGroup
	arrived.Add(idle)
	gw := harness.Gateway(t, "upstream "+harness.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if drop(r, string(body)) {
			panic(http.ErrAbortHandler)
		}
		if strings.Contains(string(body), "warm up") {
			arrived.Done()
			arrived.Wait() // so that each has a connection of its own
		}
		_, _ = io.WriteString(w, plainReply)
	})))
	var served sync.WaitGroup
	for range idle {
		served.Go(func() { gw.Create(t, `{"input":"warm up"}`) })
	}
	served.Wait()
	return gw
}

// net/http sends a request again if a reused connection closes with no reply, and
// would go on through every idle connection that it has.
func TestDroppedRequestIsNotSentOnEveryIdleConnection(t *testing.T) {
	const mostSends = 4
	var sends atomic.Int32
	gw := gatewayWithIdleConnections(t, func(_ *http.Request, body string) bool {
		return strings.Contains(body, "poison") && sends.Add(1) > 0
	})
	gw.Send(t, false, `{"input":"poison"}`).WantError(t, http.StatusBadGateway, "upstream_error", "")
	if sends.Load() > mostSends {
		t.Errorf("the upstream was sent one prompt %d times", sends.Load())
	}
}

// A firewall that has forgotten idle connections, or a server that is closing them
// all, resets each one when it is next used.
func TestRequestOutlivesAPoolOfDeadConnections(t *testing.T) {
	var used sync.Map
	gw := gatewayWithIdleConnections(t, func(r *http.Request, _ string) bool {
		_, isReused := used.LoadOrStore(r.RemoteAddr, nil)
		return isReused
	})
	gw.Create(t, `{"input":"again"}`)
}

func TestClientThatStopsReadingIsNotTheUpstreamsSilence(t *testing.T) {
	const idleTimeout = 2 * time.Second
	up := harness.NewUpstream(t)
	up.Always(harness.Reply{Text: strings.Repeat(letters(64*kib)+" ", 128)}) // more than the kernel buffers
	gw := harness.Gateway(t, "upstream "+up.URL+" {\nidle_timeout "+idleTimeout.String()+"\n}\nlimits {\nmax_response_length 32MiB\n}")

	live := gw.Unchecked().Open(t, `{"input":"hi","store":false}`)
	time.Sleep(idleTimeout * 3 / 2)
	result := live.Finish(t)
	harness.Equal(t, "error", result.Error.Message, "")
	harness.Equal(t, "output tokens", result.Usage.OutputTokens, 5)
}
