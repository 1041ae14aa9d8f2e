package soak

import (
	"io"
	"net/http"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

// processorCap is many times what the dearest request here costs, and a small
// part of what it would cost if the work grew with the square of its size.
// Processor time, unlike the clock, does not depend on the machine's load.
const processorCap = 8 * time.Second

// capped is a Caddy that dies if it outgrows its memory or its processor time.
type capped struct {
	*harness.Caddy
	process procfs.Proc
	memory  uint64
}

func startCapped(t *testing.T, memory uint64, config string) *capped {
	t.Helper()
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector multiplies memory and time, so a cap would mean nothing")
	}
	c := &capped{Caddy: harness.Gateway(t, config), memory: memory}
	var err error
	if c.process, err = procfs.NewProc(c.PID()); err != nil {
		t.Fatal(err)
	}
	// The limit is on address space that is writable, of which some is never touched.
	data := c.status(t).VmData + memory
	for resource, limit := range map[int]uint64{unix.RLIMIT_DATA: data, unix.RLIMIT_CPU: uint64(processorCap.Seconds()), unix.RLIMIT_CORE: 0} {
		if err := unix.Prlimit(c.PID(), resource, &unix.Rlimit{Cur: limit, Max: limit}, nil); err != nil {
			t.Fatal(err)
		}
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("Caddy is ended if it takes %d MiB more, or %v of processor time", memory/mib, processorCap)
		}
	})
	return c
}

func (c *capped) status(t *testing.T) procfs.ProcStatus {
	t.Helper()
	status, err := c.process.NewStatus()
	if err != nil {
		t.Fatal(err)
	}
	return status
}

// checkAlive requires that Caddy still serves, and logs what it has used.
func (c *capped) checkAlive(t *testing.T) {
	t.Helper()
	if t.Failed() {
		t.FailNow() // a call to a Caddy that has died would wait
	}
	c.Do(t, http.MethodPost, "/v1/responses", "{}").WantError(t, http.StatusBadRequest, "", "model")
	status := c.status(t)
	stat, err := c.process.Stat()
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("peak memory %d MiB, processor time %.2fs", status.VmHWM/mib, stat.CPUTime())
	// The kernel lets one allocation cross the limit before it refuses the next.
	if status.VmHWM > c.memory {
		t.Errorf("the peak is over the cap of %d MiB", c.memory/mib)
	}
}

// post sends a body as it is, and does not parse a reply that may be huge.
func (c *capped) post(body io.Reader, length int64, encoding string) (*http.Response, error) {
	request, err := http.NewRequest(http.MethodPost, c.URL+"/v1/responses", body)
	if err != nil {
		return nil, err
	}
	request.Header, request.ContentLength = c.With("Content-Encoding", encoding).Header, length
	return (&http.Client{Timeout: harness.Patience}).Do(request)
}

// cannedUpstream answers every request with the same bytes, and keeps none.
func cannedUpstream(t *testing.T, reply string) (config string) {
	return "upstream " + harness.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, reply)
	}))
}
