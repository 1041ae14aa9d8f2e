package continuation

import (
	"container/list"
	"sync"
	"sync/atomic"
	"time"
)

const sweepEvery = 10 * time.Second

// cache decides which journals stay in memory.
//
// A journal stays while it is in use or has a claim. In the memory store each
// response is a claim on its chain, so it expires by itself while its items
// remain as the context of its descendants. Any other journal has one claim.
type cache struct {
	misses atomic.Uint64
	closed chan struct{}

	mu        sync.Mutex
	journals  table
	limits    Limits
	accounts  map[string]*account
	protected list.List // claims of running responses, which are never evicted
	entries   int       // claims in all accounts
	bytes     int64
}

// account is what one identity holds.
type account struct {
	identity string
	claims   list.List // oldest first
	journals int
	bytes    int64
}

// residence is the part of a journal that cache.mu guards.
type residence struct {
	account *account
	users   int
	claims  map[string]*claim
	charged int64
}

type claim struct {
	journal *journal
	name    string
	made    time.Time
	expires time.Time
	queue   *list.List
	place   *list.Element
}

// term is the wish to keep something.
type term struct {
	name      string // a response's id, or "" for the whole log
	ttl       time.Duration
	protected bool
}

func newCache(limits Limits) (*cache, error) {
	journals, err := newTable()
	if err != nil {
		return nil, err
	}
	c := &cache{journals: journals, limits: limits, accounts: map[string]*account{}, closed: make(chan struct{})}
	go c.sweepUntilClosed()
	return c, nil
}

// acquire returns the one journal of key, which is empty if it is new.
func (c *cache) acquire(key, identity string, empty func() content) *journal {
	c.mu.Lock()
	defer c.mu.Unlock()
	j, ok := c.journals.get(key)
	if !ok {
		if c.accounts[identity] == nil {
			c.accounts[identity] = &account{identity: identity}
		}
		j = &journal{key: key, empty: empty, content: empty()}
		j.account, j.claims = c.accounts[identity], map[string]*claim{}
		j.account.journals++
		c.journals.add(j)
	}
	j.users++
	return j
}

func (c *cache) release(j *journal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	j.users--
	c.removeIfUnwanted(j)
}

// keep makes or replaces a claim, and evicts others to make room for it. The
// caller has locked j.
func (c *cache) keep(j *journal, t term) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := j.claims[t.name]; old != nil {
		c.drop(old)
	}
	c.charge(j, j.cost)
	now := time.Now()
	cl := &claim{journal: j, name: t.name, made: now, expires: now.Add(t.ttl), queue: &c.protected}
	if !t.protected {
		cl.queue = &j.account.claims
		c.entries++
	}
	cl.place = cl.queue.PushBack(cl)
	j.claims[t.name] = cl
	c.evict(cl)
}

// extend makes a claim young again, if it is live.
func (c *cache) extend(j *journal, t term) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cl, now := j.claims[t.name], time.Now(); cl != nil && now.Before(cl.expires) {
		cl.made, cl.expires = now, now.Add(t.ttl)
		cl.queue.MoveToBack(cl.place)
	}
}

// holds reports whether j has a live claim of that name.
func (c *cache) holds(j *journal, name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	cl := j.claims[name]
	return cl != nil && time.Now().Before(cl.expires)
}

// holdsAny reports whether j has a live claim.
func (c *cache) holdsAny(j *journal) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cl := range j.claims {
		if time.Now().Before(cl.expires) {
			return true
		}
		c.drop(cl)
	}
	return false
}

func (c *cache) forget(j *journal, name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cl := j.claims[name]; cl != nil {
		c.drop(cl)
	}
}

func (c *cache) forgetAll(j *journal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cl := range j.claims {
		c.drop(cl)
	}
}

func (c *cache) setLimits(limits Limits) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limits = limits
	c.evict(nil)
}

func (c *cache) stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return Stats{Entries: c.entries, Bytes: c.bytes, Misses: c.misses.Load()}
}

func (c *cache) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.closed)
	c.journals.close()
	return nil
}

func (c *cache) sweepUntilClosed() {
	for {
		select {
		case now := <-time.After(sweepEvery):
			c.sweep(now)
		case <-c.closed:
			return
		}
	}
}

func (c *cache) sweep(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropExpired(&c.protected, now)
	for _, a := range c.accounts {
		c.dropExpired(&a.claims, now)
	}
}

// The methods below need c.mu.

func (c *cache) dropExpired(queue *list.List, now time.Time) {
	for place := queue.Front(); place != nil; {
		cl := place.Value.(*claim)
		place = place.Next()
		if !now.Before(cl.expires) {
			c.drop(cl)
		}
	}
}

// evict drops claims other than spare until the cache is within its limits.
func (c *cache) evict(spare *claim) {
	for c.entries > c.limits.MaxEntries || c.bytes > c.limits.MaxSize {
		victim := c.victim(spare)
		if victim == nil {
			return
		}
		c.drop(victim)
	}
}

// victim is the oldest claim of the identity that holds the most of what is
// short, so that a busy user cannot push out a quiet one.
func (c *cache) victim(spare *claim) *claim {
	var victim *claim
	var most int64
	for _, a := range c.accounts {
		if a.claims.Len() == 0 {
			continue
		}
		held := a.bytes
		if c.entries > c.limits.MaxEntries {
			held = int64(a.claims.Len())
		}
		oldest := a.claims.Front().Value.(*claim)
		if oldest != spare && (victim == nil || held > most || held == most && oldest.made.Before(victim.made)) {
			victim, most = oldest, held
		}
	}
	return victim
}

func (c *cache) drop(cl *claim) {
	if cl.queue != &c.protected {
		c.entries--
	}
	cl.queue.Remove(cl.place)
	delete(cl.journal.claims, cl.name)
	c.removeIfUnwanted(cl.journal)
}

// removeIfUnwanted stops counting a journal with its last claim, even if it is
// in use: evicting others in its place would free nothing that stays.
func (c *cache) removeIfUnwanted(j *journal) {
	if len(j.claims) > 0 {
		return
	}
	c.charge(j, 0)
	if j.users > 0 {
		return
	}
	c.journals.remove(j)
	if j.account.journals--; j.account.journals == 0 {
		delete(c.accounts, j.account.identity)
	}
}

func (c *cache) charge(j *journal, cost int64) {
	c.bytes += cost - j.charged
	j.account.bytes += cost - j.charged
	j.charged = cost
}
