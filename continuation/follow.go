package continuation

import (
	"context"
	"errors"
	"time"
)

// pollEvery is how soon a follower sees what another process wrote.
const pollEvery = 50 * time.Millisecond

// ErrNoEvents is a response that did not run in the background, or whose events
// have expired.
var ErrNoEvents = errors.New("the response has no recorded events")

// glimpse is the state of a run at one moment.
type glimpse struct {
	events                      [][]byte
	running                     bool
	eventsChanged, leaseChanged <-chan struct{}
}

// Follow passes the events of a background response to send, in batches, of which
// the first may be empty. When the response has ended, Follow returns it.
func (s *Store) Follow(ctx context.Context, owner Owner, id string, send func(events [][]byte) error) (*Entry, error) {
	if _, err := s.Load(ctx, owner, id); err != nil {
		return nil, err
	}
	poll := time.NewTicker(pollEvery)
	defer poll.Stop()
	if _, isHere := s.runs.Load(id); isHere {
		poll.Reset(heartbeatEvery) // its writes wake us
	}
	for first, ended, sent := true, false, 0; ; first = false {
		g, err := s.glimpse(ctx, owner, id)
		// The run survives a short fault of the store, so its followers should too.
		for since := time.Now(); !first && errors.Is(err, ErrUnavailable) && time.Since(since) < leaseTTL && ctx.Err() == nil; {
			<-poll.C
			g, err = s.glimpse(ctx, owner, id)
		}
		if err != nil {
			return nil, err
		}
		if first && !g.running && len(g.events) == 0 {
			return nil, ErrNoEvents
		}
		if batch := g.events[min(sent, len(g.events)):]; first || len(batch) > 0 {
			if err := send(batch); err != nil {
				return nil, err
			}
			sent += len(batch)
		}
		if ended {
			return s.Load(ctx, owner, id)
		}
		// A cluster may have read the events before the lease, so look once more.
		if ended = !g.running; ended {
			continue
		}
		select {
		case <-g.eventsChanged:
		case <-g.leaseChanged:
		case <-poll.C:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *Store) glimpse(ctx context.Context, owner Owner, id string) (glimpse, error) {
	journals := s.lockAll(owner, leaseOf(id), eventsOf(id))
	defer s.unlock(journals...)
	lease, events := journals[0], journals[1]
	if err := s.refresh(ctx, journals...); err != nil {
		return glimpse{}, err
	}
	return glimpse{events.content.(*recording).events, lease.length > 0, events.nextChange(), lease.nextChange()}, nil
}
