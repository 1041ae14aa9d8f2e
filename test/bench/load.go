package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	benchKey       = "bench-key"
	requestTimeout = time.Minute
)

// target is a server under load.
type target struct {
	name, url, key string
	pids           []int
	// chat marks the proxy, which speaks Chat Completions.
	chat bool
}

// client is one of a workload's clients.
type client struct {
	target    target
	http      *http.Client
	completed *atomic.Int64
	reply     bytes.Buffer
}

// send makes one request, and counts it if the whole answer came.
func (c *client) send(ctx context.Context, body []byte) error {
	path, ending := "/responses", `"completed"`
	if c.target.chat {
		path, ending = "/chat/completions", `"stop"`
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.target.url+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Authorization", "Bearer "+c.target.key)
	resp, err := c.http.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	c.reply.Reset()
	if _, err := c.reply.ReadFrom(resp.Body); err != nil {
		return err
	}
	reply := c.reply.Bytes()
	holds := func(text string) bool { return bytes.Contains(reply, []byte(text)) }
	if resp.StatusCode != http.StatusOK || !holds(lastToken) || !holds(ending) || holds("response.failed") {
		return fmt.Errorf("%s gave no whole answer: status %d, ending in %q", c.target.name, resp.StatusCode, reply[max(0, len(reply)-300):])
	}
	c.completed.Add(1)
	return nil
}

var firstID = regexp.MustCompile(`"id":\s*"([^"]+)"`)

// responseID is the id in the last reply.
func (c *client) responseID() (string, error) {
	match := firstID.FindSubmatch(c.reply.Bytes())
	if match == nil {
		return "", errors.New(c.target.name + " gave no response id")
	}
	return string(match[1]), nil
}

// load is a workload aimed at one target.
type load struct {
	workload workload
	target   target
	http     *http.Client
	session  func(context.Context, *client) error
}

func newLoad(w workload, t target, body []byte) *load {
	return &load{
		workload: w, target: t,
		http: &http.Client{
			Timeout:       requestTimeout,
			Transport:     &http.Transport{MaxIdleConnsPerHost: w.clients, DisableCompression: true},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		session: func(ctx context.Context, c *client) error { return c.send(ctx, body) },
	}
}

// sample is the outcome of one run.
type sample struct {
	requests int64
	// cpu is the target's user and system time per request.
	cpu        time.Duration
	peakMemory int64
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
	for i := range l.workload.clients {
		group.Go(func() error {
			time.Sleep(spread * time.Duration(i) / time.Duration(l.workload.clients))
			c := &client{target: l.target, http: l.http, completed: &completed}
			for {
				if err := l.session(running, c); err != nil || time.Now().After(deadline) || completed.Load() >= maxRequests {
					return err
				}
			}
		})
	}
	peak := make(chan int64)
	go func() { peak <- peakMemory(running, l.target.pids) }()
	err = group.Wait()
	after, cpuErr := cpuTime(l.target.pids)
	requests := completed.Load()
	return sample{requests, (after - before) / time.Duration(max(requests, 1)), <-peak}, errors.Join(err, cpuErr)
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
