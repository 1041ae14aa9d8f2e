package continuation

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// cachedFor is how long the journal of a backend's log stays unused in memory.
	cachedFor = 30 * time.Minute

	// contendFor is how long a write may keep losing to other nodes' writes.
	contendFor = 30 * time.Second
)

// content is what the records of a log add up to.
type content interface {
	apply(r record) error
}

// journal is this process's copy of a log. Every write ends in a random stamp,
// so a log that still has our last stamp in its place has all that precedes it.
type journal struct {
	key   string
	empty func() content
	residence

	mu      sync.Mutex // held across calls to the backend
	content content
	length  int
	stamp   []byte
	cost    int64
	attempt []byte        // the stamp of a write that we have not yet seen in the log
	changed chan struct{} // closed by the next change, if anyone waits for it
}

// address names a log.
type address struct {
	kind  string
	id    string
	empty func() content
}

func (a address) key(owner Owner) string {
	scope := sha256.Sum256([]byte(owner.Scope))
	return a.kind + ":" + hex.EncodeToString(scope[:16]) + ":" + a.id
}

// change is one write to a log.
type change struct {
	records []record
	replace bool
	// term is how long the log, or in memory the response named, is then kept.
	term term
	// forget is set if the change takes away the response that term names.
	forget bool
	// unbounded lets the change pass the size limit, as deleting and stopping must.
	unbounded bool
}

// lock returns the journal of a log, which may be stale, for the caller alone.
func (s *Store) lock(owner Owner, a address) *journal {
	j := s.cache.acquire(a.key(owner), owner.Identity, a.empty)
	s.enter(j)
	return j
}

// lockAll is lock for several distinct logs, in an order that cannot deadlock.
func (s *Store) lockAll(owner Owner, addresses ...address) []*journal {
	journals := make([]*journal, len(addresses))
	for i, a := range addresses {
		journals[i] = s.cache.acquire(a.key(owner), owner.Identity, a.empty)
	}
	byKey := func(a, b *journal) int { return strings.Compare(a.key, b.key) }
	for _, j := range slices.SortedFunc(slices.Values(journals), byKey) {
		s.enter(j)
	}
	return journals
}

func (s *Store) enter(j *journal) {
	j.mu.Lock()
	if s.backend == nil && j.length > 0 && !s.cache.holdsAny(j) {
		j.reset()
	}
}

func (s *Store) unlock(journals ...*journal) {
	for _, j := range journals {
		if j.length == 0 {
			s.cache.forgetAll(j)
		}
		j.mu.Unlock()
		s.cache.release(j)
	}
}

// refresh brings journals up to date in one round trip.
func (s *Store) refresh(ctx context.Context, journals ...*journal) error {
	return s.renew(ctx, journals, nil)
}

// renew is refresh that also extends what terms lists for each journal, if it
// still exists.
func (s *Store) renew(ctx context.Context, journals []*journal, terms map[*journal][]term) error {
	if s.backend != nil {
		return s.readTails(ctx, journals, terms)
	}
	for _, j := range journals {
		for _, t := range terms[j] {
			s.cache.extend(j, t)
		}
	}
	return nil
}

func (s *Store) readTails(ctx context.Context, journals []*journal, terms map[*journal][]term) error {
	if len(journals) == 0 {
		return nil
	}
	cursors := make([]Cursor, len(journals))
	for i, j := range journals {
		cursors[i] = Cursor{Key: j.key, From: max(j.length-1, 0)}
		for _, t := range terms[j] {
			cursors[i].Renew = max(cursors[i].Renew, t.ttl)
		}
	}
	tails, err := s.backend.read(ctx, cursors)
	if err != nil {
		return err
	}
	var diverged []*journal
	for i, j := range journals {
		tail := tails[i]
		if j.length > 0 {
			if len(tail) == 0 || !bytes.Equal(tail[0], j.stamp) {
				j.reset() // the log was removed, replaced or rolled back
				diverged = append(diverged, j)
				continue
			}
			tail = tail[1:]
		}
		if err := j.append(tail); err != nil {
			return err
		}
		s.keepCached(j)
	}
	return s.readTails(ctx, diverged, nil)
}

func (s *Store) keepCached(j *journal) {
	if j.length > 0 {
		s.cache.keep(j, term{ttl: min(s.limits.TTL, cachedFor)})
	}
}

// update writes the change that plan makes of j's content. It first trusts the
// journal, which saves a round trip, and plans again if that proves stale.
func (s *Store) update(ctx context.Context, j *journal, plan func() (change, error)) error {
	for start, fresh := time.Now(), s.backend == nil; time.Since(start) < contendFor; fresh = true {
		c, err := plan()
		if err == nil {
			err = s.checkSize(j, c)
		}
		if err != nil && fresh {
			return err
		}
		if err == nil {
			if written, err := s.commit(ctx, j, c); written || err != nil {
				return err
			}
		}
		attempted := err == nil && len(c.records) > 0
		if err := s.refresh(ctx, j); err != nil {
			return err
		}
		if attempted && j.attempt == nil {
			return nil // a client's retry met its own first try
		}
	}
	return unavailable(errors.New("too many writers at once"))
}

func (s *Store) checkSize(j *journal, c change) error {
	limit, cost := s.limits.MaxSize, j.cost
	if s.backend != nil {
		limit = max(limit, defaultMaxSize) // a small cache does not make a small store
	}
	for _, r := range c.records {
		cost += r.cost()
	}
	if cost > limit && !c.unbounded {
		return ErrTooLarge
	}
	return nil
}

// commit reports false if the log has moved on since j was read.
func (s *Store) commit(ctx context.Context, j *journal, c change) (bool, error) {
	w := Write{Key: j.key, After: j.stamp, Replace: c.replace, TTL: c.term.ttl}
	for _, r := range c.records {
		w.Records = append(w.Records, r.encode())
	}
	if len(w.Records) > 0 {
		j.attempt = newStamp()
		w.Records = append(w.Records, j.attempt)
	}
	if s.backend != nil {
		if written, err := s.backend.write(ctx, w); !written {
			return false, err
		}
	}
	if c.replace {
		j.reset()
	}
	if err := j.append(w.Records); err != nil {
		return false, err
	}
	switch {
	case s.backend != nil:
		s.keepCached(j)
	case c.forget:
		s.cache.forget(j, c.term.name)
	case j.length > 0:
		s.cache.keep(j, c.term)
	}
	return true, nil
}

// remove deletes a log, or returns ErrNotFound.
func (s *Store) remove(ctx context.Context, owner Owner, a address) error {
	j := s.lock(owner, a)
	defer s.unlock(j)
	return s.update(ctx, j, func() (change, error) {
		if j.length == 0 {
			return change{}, ErrNotFound
		}
		return change{replace: true, unbounded: true}, nil
	})
}

// append adds records that are in the log. After one that it cannot read, the
// journal is empty, so that nobody takes the part before it for the whole.
func (j *journal) append(encoded [][]byte) error {
	for _, data := range encoded {
		r, err := decodeRecord(data)
		if err == nil && r.kind != kindStamp {
			err = j.content.apply(r)
		}
		if err != nil {
			j.reset()
			return unavailable(err)
		}
		if bytes.Equal(data, j.attempt) {
			j.attempt = nil
		}
		j.length, j.stamp, j.cost = j.length+1, data, j.cost+r.cost()
	}
	if len(encoded) > 0 {
		j.notify()
	}
	return nil
}

func (j *journal) reset() {
	j.content, j.length, j.stamp, j.cost = j.empty(), 0, nil, 0
	j.notify()
}

func (j *journal) nextChange() <-chan struct{} {
	if j.changed == nil {
		j.changed = make(chan struct{})
	}
	return j.changed
}

func (j *journal) notify() {
	if j.changed != nil {
		close(j.changed)
		j.changed = nil
	}
}
