package main

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// maxIdle keeps the idle connections of all loads within a process's descriptors.
const maxIdle = 1024

// load is a workload aimed at one target.
type load struct {
	workload workload
	target   target
	http     *http.Client
	// session is what each client repeats.
	session func(context.Context, *client) error
	// idleMemory is the target's resident size before any load.
	idleMemory int64
}

func newLoad(w workload, t target, trust *tls.Config) *load {
	transport := &http.Transport{MaxIdleConnsPerHost: maxIdle, DisableCompression: true, TLSClientConfig: trust.Clone(), ForceAttemptHTTP2: true}
	return &load{workload: w, target: t, idleMemory: residentBytes(t.pids), http: &http.Client{
		Timeout:       requestTimeout,
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (l *load) repeat(body []byte) *load {
	l.session = func(ctx context.Context, c *client) error { return c.send(ctx, body) }
	return l
}

func (l *load) newClient() *client { return &client{load: l, completed: new(atomic.Int64)} }

// sample is the outcome of one run.
type sample struct {
	requests int64
	// cpu is the target's user and system time per request.
	cpu                    time.Duration
	idleMemory, peakMemory int64
	// waits holds the times to a first token, in order.
	waits []time.Duration
}

// run lets every client repeat its session, at least once, until the duration
// or the count is reached.
func (l *load) run(ctx context.Context, duration time.Duration, maxRequests int64) (sample, error) {
	before, err := cpuTime(l.target.pids)
	if err != nil {
		return sample{}, err
	}
	var completed atomic.Int64
	group, running := errgroup.WithContext(ctx)
	// Paced clients are spread over one answer, or their tokens would come in bursts.
	spread := l.workload.reply.pace * time.Duration(l.workload.reply.tokens)
	deadline := time.Now().Add(spread + duration)
	clients := make([]client, l.workload.clients)
	for i := range clients {
		clients[i] = client{load: l, completed: &completed}
		group.Go(func() error {
			time.Sleep(spread * time.Duration(i) / time.Duration(len(clients)))
			for {
				if err := l.session(running, &clients[i]); err != nil || time.Now().After(deadline) || completed.Load() >= maxRequests {
					return err
				}
			}
		})
	}
	peak := make(chan int64)
	go func() { peak <- peakMemory(running, l.target.pids) }()
	err = group.Wait()
	after, cpuErr := cpuTime(l.target.pids)

	s := sample{requests: completed.Load(), idleMemory: l.idleMemory, peakMemory: <-peak}
	s.cpu = (after - before) / time.Duration(max(s.requests, 1))
	for i := range clients {
		s.waits = append(s.waits, clients[i].waits...)
	}
	slices.Sort(s.waits)
	return s, errors.Join(err, cpuErr)
}

// peakMemory watches the resident size until ctx ends.
func peakMemory(ctx context.Context, pids []int) (peak int64) {
	for tick := time.Tick(50 * time.Millisecond); ; {
		peak = max(peak, residentBytes(pids))
		select {
		case <-tick:
		case <-ctx.Done():
			return peak
		}
	}
}
