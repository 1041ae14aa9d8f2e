// Package continuation keeps what a later request may refer to: responses,
// conversations and the events of background runs.
//
// Everything is kept in logs. A log is a list of records under one key, with one
// expiry that each write renews. A chain is the log of a response and of those
// that continue it; each adds only its own items. Keys contain the owner, so
// someone else's id is simply unknown.
//
// A [Backend] holds logs and knows nothing of what is in them. This process has a
// journal of each log that it used lately, and asks the backend only for the
// records that follow. The memory store is those journals with no backend.
package continuation

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

var (
	// ErrNotFound is an id that is unknown, expired, deleted or someone else's.
	ErrNotFound = errors.New("not found")

	// ErrUnavailable is a fault of the store. What it wraps is for the log.
	ErrUnavailable = errors.New("the store is unavailable")

	// ErrInUse is the ErrUnavailable of a disk store that another process has open.
	ErrInUse = errors.New("in use by another process")

	// ErrTooLarge is a chain, conversation or run that has outgrown the store.
	ErrTooLarge = errors.New("too large to store")

	// ErrEnded is a background response that was cancelled, deleted or given up
	// for dead before its result came.
	ErrEnded = errors.New("the response has already ended")
)

// Defaults of Limits.
const (
	defaultMemoryTTL  = 30 * time.Minute
	defaultBackendTTL = 30 * 24 * time.Hour
	defaultMaxEntries = 1000
	defaultMaxSize    = 256 << 20
)

// Owner says whom a stored thing belongs to.
type Owner struct {
	// Identity is whose share of memory it takes.
	Identity string
	// Scope is who may read it. It is opaque.
	Scope string
}

// Limits bound a store. A zero field takes its default.
type Limits struct {
	// TTL is how long a thing is kept after it was last written or referred to.
	TTL time.Duration
	// MaxEntries is how many things the memory store holds.
	MaxEntries int
	// MaxSize is how many bytes the memory store, or a backend's cache, holds.
	MaxSize int64
}

// Provider is a configured store: a module in the namespace
// http.handlers.responses_gateway.store.
type Provider interface {
	// Open returns the store of the gateway with this name. It takes no lock
	// and makes no connection, so a config can be validated beside a server.
	Open(name string) (*Store, error)
	// Shared reports whether other machines read what this one stores.
	Shared() bool
}

// Stats describes what a store holds in memory.
type Stats struct {
	Entries int
	Bytes   int64
	// Misses counts requests for something that was not found.
	Misses uint64
}

// Store is safe for concurrent use. The items that it returns are shared with
// other requests: their slices must not be written to.
type Store struct {
	limits    Limits
	backend   *monitor // nil for the memory store
	cache     *cache
	cacheName cacheName
	active    atomic.Bool
	runs      sync.Map // ids of the background responses being made here
}

// cacheName keeps the memory store of a gateway apart from its caches. Backends
// can share one, since a journal is checked against its log before every use.
type cacheName struct {
	gateway    string
	hasBackend bool
}

var caches pool[cacheName, *cache]

// New returns a store on backend, or in memory if that is nil. Stores of one
// name share their memory, which is how it outlives a reload.
func New(name string, backend Backend, limits Limits) (*Store, error) {
	s := &Store{
		limits:    limits.withDefaults(backend != nil),
		cacheName: cacheName{name, backend != nil},
	}
	var err error
	s.cache, err = caches.acquire(s.cacheName, func() (*cache, error) { return newCache(s.limits) })
	if err != nil {
		return nil, err
	}
	if backend != nil {
		s.backend = newMonitor(backend)
	}
	return s, nil
}

func (l Limits) withDefaults(hasBackend bool) Limits {
	ttl, entries := defaultMemoryTTL, defaultMaxEntries
	if hasBackend {
		ttl, entries = defaultBackendTTL, math.MaxInt
	}
	return Limits{cmp.Or(l.TTL, ttl), cmp.Or(l.MaxEntries, entries), cmp.Or(l.MaxSize, defaultMaxSize)}
}

// Activate applies the store's limits and connects to its backend. Until then a
// config may still fail to load, and must have had no effect.
func (s *Store) Activate() {
	if s.active.Swap(true) {
		return
	}
	s.cache.setLimits(s.limits)
	if s.backend != nil {
		s.backend.start()
	}
}

// Ready fails while the store is known to be unable to write, so that a request
// can be refused before an upstream is paid for it. Only the first call waits.
func (s *Store) Ready(ctx context.Context) error {
	if s.backend == nil {
		return nil
	}
	return s.backend.ready(ctx)
}

// Stats reports on the memory store, or on the cache in front of a backend.
func (s *Store) Stats() Stats { return s.cache.stats() }

// Close releases the store. Call it once, after the last request and run.
func (s *Store) Close() error {
	err := caches.release(s.cacheName)
	if s.backend != nil {
		err = errors.Join(err, s.backend.close())
	}
	return err
}

// counted passes err on, and counts it if it is a miss.
func (s *Store) counted(err error) error {
	if errors.Is(err, ErrNotFound) {
		s.cache.misses.Add(1)
	}
	return err
}
