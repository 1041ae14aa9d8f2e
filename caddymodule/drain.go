package caddymodule

import (
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"
)

// detached counts the work that Caddy does not wait for when it exits, of this
// configuration and earlier ones: hijacked sockets and background runs.
var detached drainer

type drainer struct {
	mu       sync.Mutex
	running  int
	idle     chan struct{}
	exitedAt time.Time
}

// add counts one piece of work until done is called.
func (d *drainer) add() (done func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.running++; d.running == 1 {
		d.idle = make(chan struct{})
	}
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.running--; d.running == 0 {
			close(d.idle)
		}
	}
}

// beginExit starts the grace period, which Caddy's own streams use first.
func (d *drainer) beginExit() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if caddy.Exiting() && d.exitedAt.IsZero() {
		d.exitedAt = time.Now()
	}
}

// drain waits for the work to end, within the grace period if there is one.
func (d *drainer) drain(gracePeriod time.Duration) {
	d.beginExit()
	d.mu.Lock()
	idle, deadline := d.idle, d.exitedAt.Add(gracePeriod)
	d.mu.Unlock()
	if idle == nil {
		return
	}
	var expired <-chan time.Time
	if gracePeriod > 0 {
		expired = time.After(time.Until(deadline))
	}
	select {
	case <-idle:
	case <-expired:
	}
}
