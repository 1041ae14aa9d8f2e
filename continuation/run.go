package continuation

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/internal/guard"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/responses"
)

// A background response is in its chain from the start, as queued, and is saved
// again when it ends. Two more logs go with it. Its events are for those who
// follow it. Its lease is renewed by the process that runs it and removed to stop
// it, so a queued response without a lease has died. No clocks are compared.
const (
	leaseTTL       = 15 * time.Second
	heartbeatEvery = 500 * time.Millisecond

	// eventsKeptFor is short because a token's event is fifty times its size.
	eventsKeptFor = time.Hour
)

// recording is the content of a log of events. A lease is an empty one.
type recording struct{ events [][]byte }

func newRecording() content { return new(recording) }

func (c *recording) apply(r record) error {
	if r.kind != kindEvents {
		return errDamaged
	}
	c.events = append(c.events, r.fields...)
	return nil
}

func eventsOf(responseID string) address {
	return address{"events", responseID[len(responsePrefix):], newRecording}
}

func leaseOf(responseID string) address {
	return address{"lease", responseID[len(responsePrefix):], newRecording}
}

// Run records a background response that this process is making.
type Run struct {
	store *Store
	owner Owner
	id    string
	stop  func(error)

	mu      sync.Mutex
	pending [][]byte
	written int

	wake     chan struct{}
	finished chan struct{}
	recorder sync.WaitGroup
}

// StartRun stores a turn whose response is queued. A later Save of that response
// ends it. If the run is cancelled or deleted, on any node, or its events cannot
// be kept, stop is called. The caller must call Finish.
func (s *Store) StartRun(ctx context.Context, owner Owner, parent *Entry, turn Turn, stop func(error)) (*Run, error) {
	id := turn.Response.ID
	j := s.lock(owner, leaseOf(id))
	err := s.update(ctx, j, func() (change, error) {
		return change{records: []record{newRecord(kindEvents, nil)}, term: term{ttl: leaseTTL, protected: true}}, nil
	})
	s.unlock(j)
	if err != nil {
		return nil, err
	}
	if _, err := s.Save(ctx, owner, parent, turn); err != nil {
		return nil, err // the lease lapses
	}
	r := &Run{store: s, owner: owner, id: id, stop: stop, wake: make(chan struct{}, 1), finished: make(chan struct{})}
	s.runs.Store(id, r)
	r.recorder.Go(func() {
		if err := r.record(context.WithoutCancel(ctx)); err != nil {
			stop(err)
		}
	})
	return r, nil
}

// Emit records a copy of an event other than the terminal one, which a follower
// makes from the stored response. It does not wait for the store.
func (r *Run) Emit(event []byte) {
	r.mu.Lock()
	r.pending = append(r.pending, bytes.Clone(event))
	r.mu.Unlock()
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// Finish ends the run. If its response has not been saved, it is stored as failed,
// with this fault and the output so far.
func (r *Run) Finish(ctx context.Context, fault *responses.Error, output []responses.Item) error {
	s := r.store
	close(r.finished)
	r.recorder.Wait()
	defer s.runs.Delete(r.id)

	_, err := s.settle(ctx, r.owner, r.id, responses.Response{Status: responses.Failed, Error: fault, Output: output})
	if errors.Is(err, ErrNotFound) {
		return s.removeRun(ctx, r.owner, r.id)
	}
	events := s.lock(r.owner, eventsOf(r.id))
	if s.backend == nil && events.length > 0 {
		s.cache.keep(events, term{ttl: s.eventsTTL()}) // no longer protected
	}
	s.unlock(events)
	return errors.Join(err, unlessMissing(s.remove(ctx, r.owner, leaseOf(r.id))))
}

// record writes events and renews the lease until the run finishes. A fault of
// the store is survived for as long as the lease lasts.
func (r *Run) record(ctx context.Context) (err error) {
	defer guard.Recover(&err)
	s := r.store
	heartbeat := time.NewTicker(max(min(heartbeatEvery, s.limits.TTL/4), time.Millisecond))
	defer heartbeat.Stop()
	for wake, finished, renewed := r.wake, r.finished, time.Now(); ; {
		select {
		case <-finished:
			finished, err = nil, r.flush(ctx)
		case <-wake:
			err = r.flush(ctx)
		case <-heartbeat.C:
			if err = r.renewLease(ctx); err == nil {
				renewed, err = time.Now(), r.flush(ctx)
			}
		}
		switch {
		case err == nil && finished == nil:
			return nil
		case err == nil:
			wake = r.wake
		case errors.Is(err, ErrUnavailable) && time.Since(renewed) < leaseTTL:
			wake = nil // try again with the next heartbeat
		default:
			return err
		}
	}
}

// flush writes, as one record, the events that came during the last write.
func (r *Run) flush(ctx context.Context) error {
	r.mu.Lock()
	batch := slices.Clip(r.pending)
	r.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}
	s := r.store
	j := s.lock(r.owner, eventsOf(r.id))
	defer s.unlock(j)
	err := s.update(ctx, j, func() (change, error) {
		// A write that timed out may have been made all the same.
		landed := len(j.content.(*recording).events) - r.written
		if landed < 0 {
			return change{}, ErrEnded
		}
		if landed >= len(batch) {
			return change{}, errNothingToWrite
		}
		return change{records: []record{{kindEvents, batch[landed:]}}, term: term{ttl: s.eventsTTL(), protected: true}}, nil
	})
	if err != nil && !errors.Is(err, errNothingToWrite) {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending, r.written = slices.Clone(r.pending[len(batch):]), r.written+len(batch)
	return nil
}

var errNothingToWrite = errors.New("nothing to write")

// renewLease also keeps the response and its events for a run longer than the TTL.
func (r *Run) renewLease(ctx context.Context) error {
	s := r.store
	at, _ := chainOf(r.id)
	journals := s.lockAll(r.owner, leaseOf(r.id), eventsOf(r.id), at)
	defer s.unlock(journals...)
	lease, events, chain := journals[0], journals[1], journals[2]
	terms := map[*journal][]term{
		lease:  {{ttl: leaseTTL}},
		events: {{ttl: s.eventsTTL()}},
		chain:  {{name: r.id, ttl: s.limits.TTL}},
	}
	if err := s.renew(ctx, journals, terms); err != nil {
		return err
	}
	if lease.length == 0 {
		return ErrEnded
	}
	return nil
}

func (s *Store) eventsTTL() time.Duration { return min(s.limits.TTL, eventsKeptFor) }

// Cancel stops a running response and returns it. One that has ended is returned
// as it is.
func (s *Store) Cancel(ctx context.Context, owner Owner, id string) (*Entry, error) {
	e, err := s.Load(ctx, owner, id)
	if err != nil || !e.isRunning() {
		return e, err
	}
	if e, err = s.settle(ctx, owner, id, responses.Response{Status: responses.Cancelled}); err != nil || e.Status() != responses.Cancelled {
		return e, err
	}
	return e, s.revokeLease(ctx, owner, id)
}

// settle gives a response the status, error and output of outcome, unless it has
// ended, and returns it.
func (s *Store) settle(ctx context.Context, owner Owner, id string, outcome responses.Response) (*Entry, error) {
	e, err := s.load(ctx, owner, id)
	if err != nil || !e.isRunning() {
		return e, err
	}
	response := e.Response()
	response.Status, response.Error, response.Output = outcome.Status, outcome.Error, outcome.Output
	ended, err := s.save(ctx, owner, e.parent, Turn{e.input, response, e.Conversation()}, true)
	if errors.Is(err, ErrEnded) {
		return s.load(ctx, owner, id)
	}
	return ended, err
}

func (s *Store) failIfAbandoned(ctx context.Context, owner Owner, e *Entry) (*Entry, error) {
	lease := s.lock(owner, leaseOf(e.id))
	err := s.refresh(ctx, lease)
	alive := lease.length > 0
	s.unlock(lease)
	if err != nil {
		return nil, err
	}
	if alive {
		return e, nil
	}
	return s.settle(ctx, owner, e.id, responses.Response{Status: responses.Failed, Error: &responses.Error{
		Code:    "server_error",
		Message: "The server that was making this response stopped before it ended.",
	}})
}

// revokeLease stops a run: at once if it is here, else at its next heartbeat.
func (s *Store) revokeLease(ctx context.Context, owner Owner, id string) error {
	if run, ok := s.runs.Load(id); ok {
		run.(*Run).stop(ErrEnded)
	}
	return unlessMissing(s.remove(ctx, owner, leaseOf(id)))
}

func (s *Store) removeRun(ctx context.Context, owner Owner, id string) error {
	return errors.Join(s.revokeLease(ctx, owner, id), unlessMissing(s.remove(ctx, owner, eventsOf(id))))
}

func unlessMissing(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
