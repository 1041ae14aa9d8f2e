package upstream

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// defaultCoolDown is for a rate limit that states no wait.
	defaultCoolDown = 5 * time.Second
	// refusedRest is how long a refused or empty key is passed over.
	refusedRest = 5 * time.Minute
	// downRest is how long a target that failed goes after its fallbacks.
	downRest = 15 * time.Second
	// maxTracked bounds each table, since clients choose the model names in them.
	maxTracked = 10_000
)

// Health is what failures have taught about keys and upstreams. It is kept
// across reloads. The zero value is ready to use.
type Health struct {
	mu    sync.RWMutex
	rests map[subject]rest
	// sticky holds the key to start from, for each upstream and model that has
	// moved on from its first. The entry with no model is the latest move.
	sticky map[subject]string
}

// subject is a key for a model on an upstream. Without isKey, it is the target itself.
type subject struct {
	address, model, key string
	isKey               bool
}

// rest is a time during which a subject is avoided.
type rest struct {
	until time.Time
	kind  FaultKind
	// stated says that the upstream named the time, so it is worth waiting for.
	stated bool
}

func (t *Target) subject() subject { return subject{address: t.Upstream.address, model: t.Model} }

func (s subject) withKey(key string) subject {
	s.key, s.isKey = key, true
	return s
}

func (h *Health) resting(s subject) (rest, bool) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	r, ok := h.rests[s]
	return r, ok && time.Now().Before(r.until)
}

// order puts the targets that have just failed last, where they are a last resort.
func (h *Health) order(targets []Target) []Target {
	if len(targets) == 1 {
		return targets
	}
	var up, down []Target
	for _, t := range targets {
		if _, isDown := h.resting(t.subject()); isDown {
			down = append(down, t)
		} else {
			up = append(up, t)
		}
	}
	return append(up, down...)
}

// keys returns the keys to try for a target, from the sticky one on, and the rest
// of the cooling key that is free soonest. Refused keys are tried only when
// there is no other, so that one stray 401 cannot shut an upstream off.
func (h *Health) keys(t *Target) (usable []string, soonest *rest) {
	var refused []string
	for _, key := range h.rotation(t.Upstream, t.Model) {
		switch r, isResting := h.resting(t.subject().withKey(key)); {
		case !isResting:
			usable = append(usable, key)
		case r.kind != RateLimited:
			refused = append(refused, key)
		default:
			soonest = sooner(soonest, &r)
		}
	}
	if len(usable) == 0 && soonest == nil {
		return refused, nil
	}
	return usable, soonest
}

// rotation is the pool from its sticky key on. A server with no keys has "".
func (h *Health) rotation(u *Upstream, model string) []string {
	if len(u.Keys) == 0 {
		return []string{""}
	}
	keys := make([]string, 0, len(u.Keys))
	for _, key := range u.Keys {
		if value := key.Value(); value != "" && !slices.Contains(keys, value) {
			keys = append(keys, value)
		}
	}
	h.mu.RLock()
	defer h.mu.RUnlock()
	if first := slices.Index(keys, h.sticky[subject{address: u.address, model: model}]); first > 0 {
		return append(keys[first:], keys[:first]...)
	}
	return keys
}

func (h *Health) activeKey(u *Upstream) string { return cmp.Or(h.rotation(u, "")...) }

func sooner(a, b *rest) *rest {
	if a == nil || b != nil && b.until.Before(a.until) {
		return b
	}
	return a
}

// succeeded makes key the one to start from, and ends any rest of it or its target.
func (h *Health) succeeded(t *Target, key string) {
	target := t.subject()
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.rests, target)
	if r := h.rests[target.withKey(key)]; r.kind != RateLimited {
		delete(h.rests, target.withKey(key))
	}
	if keys := t.Upstream.Keys; len(keys) > 1 && key != cmp.Or(h.sticky[target], keys[0].Value()) {
		if h.sticky == nil || len(h.sticky) >= maxTracked {
			h.sticky = map[subject]string{}
		}
		h.sticky[target], h.sticky[subject{address: target.address}] = key, key
	}
}

func (h *Health) rest(s subject, kind FaultKind, length time.Duration, stated bool) *rest {
	now := time.Now()
	r := rest{now.Add(length), kind, stated}
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.rests) >= maxTracked {
		maps.DeleteFunc(h.rests, func(_ subject, r rest) bool { return r.until.Before(now) })
	}
	if h.rests == nil || len(h.rests) >= maxTracked {
		h.rests = map[subject]rest{}
	}
	h.rests[s] = r
	return &r
}

// CoolingKeys counts the keys that are being passed over for some model.
func (h *Health) CoolingKeys() int {
	h.mu.RLock()
	defer h.mu.RUnlock()
	now, cooling := time.Now(), map[subject]bool{}
	for s, r := range h.rests {
		if s.model = ""; s.isKey && now.Before(r.until) {
			cooling[s] = true
		}
	}
	return len(cooling)
}
