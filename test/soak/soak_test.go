package soak

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/stored/valkey"
)

var full = flag.Bool("full", false, "run the soak's full form: 100,000 responses through 200 reloads")

const (
	workers = 24
	// storeSize is enough that no dialogue loses its context to eviction.
	storeSize = 64 * mib
)

// Each site has a store of its own. Only the unsteady one's meets faults.
const (
	memorySite   = "memory.test"
	diskSite     = "disk.test"
	redisSite    = "redis.test"
	unsteadySite = "unsteady.test"
)

var (
	sites = []string{memorySite, diskSite, redisSite, unsteadySite}
	users = []string{harness.FirstUser, harness.SecondUser}
)

// extent is the size of a soak.
type extent struct {
	turns, reloads int64
	// dearEvery is how many passes over the mishaps go to each that has the dear ones.
	dearEvery int
	// redisFaultEvery counts replies.
	redisFaultEvery int64
	mishaps         []mishap
}

func chooseExtent() extent {
	if *full {
		return extent{turns: 100_000, reloads: 200, dearEvery: 10, redisFaultEvery: 200, mishaps: mishaps}
	}
	// A search is given twenty seconds, which is longer than the short form.
	return extent{turns: 1_200, reloads: 20, dearEvery: 10, redisFaultEvery: 20, mishaps: slices.DeleteFunc(slices.Clone(mishaps), mishap.waitsOutSearch)}
}

// mishapOf gives every other dialogue a mishap, each in its turn.
func (e extent) mishapOf(dialogue int) mishap {
	pass, m := dialogue/2/len(e.mishaps), e.mishaps[dialogue/2%len(e.mishaps)]
	if dialogue%2 == 1 || m.isDear() && pass%e.dearEvery != 0 {
		return mishap{}
	}
	return m
}

type soak struct {
	extent
	caddy    *harness.Caddy
	services *services
	redis    *valkey.Server
	relay    *relay

	dialogues, turnsBegun, requests, failures atomic.Int64
	reloadsBegun, reconnects                  atomic.Int64
	reloadDue                                 chan struct{}
	kinds, outcomes, injected                 tally
}

func TestSoak(t *testing.T) {
	s := &soak{extent: chooseExtent(), redis: valkey.Start(t, `save ""`)}
	s.services, s.relay = newServices(t, &s.injected), newRelay(t, s.redis.Address, &s.injected)
	s.caddy = harness.Start(t, s.config(storeSize))
	baseline := s.comeToRest(t, nil)

	s.reload(t)
	began := time.Now()
	s.relay.every.Store(s.redisFaultEvery)
	s.run(t)
	s.relay.every.Store(0)
	t.Logf("%d requests, of which %d for a response, and %d reloads in %v; %d connections opened again",
		s.requests.Load(), s.turnsBegun.Load(), s.reloadsBegun.Load(), time.Since(began).Round(time.Second), s.reconnects.Load())
	t.Logf("kinds: %v\noutcomes: %v\nfaults: %v", &s.kinds, &s.outcomes, &s.injected)
	s.checkEveryFaultStruck(t)

	t.Logf("before: %v\n after: %v", baseline, s.comeToRest(t, &baseline))
	s.caddy.Stop(t)
	harness.Lacks(t, "the log", s.caddy.Log(), confidential, harness.Key(harness.FirstUser), harness.Key(harness.SecondUser))
}

// config has a memory store of the given size. The other stores' caches are small,
// so that they are full throughout and reads reach the disk and Redis.
func (s *soak) config(size int) string {
	cache := fmt.Sprint(" {\nmax_size ", size/64)
	stores := map[string]string{
		memorySite:   fmt.Sprint("memory {\nmax_entries 100000\nmax_size ", size),
		diskSite:     "disk store" + cache,
		redisSite:    "redis " + s.redis.URL() + cache + "\ntimeout 1m",
		unsteadySite: "redis " + s.relay.address + "/1" + cache + "\ntimeout 1s",
	}
	var config strings.Builder
	for _, site := range sites {
		gateway := fmt.Sprintf(`
			upstream main %[1]s/main {
				models alone-* paired-*
				api_key %[2]s-1 %[2]s-2
			}
			upstream fallback %[1]s/fallback {
				models paired-*
			}
			upstream impatient %[1]s/impatient {
				models impatient
				idle_timeout 300ms
			}
			web_search searxng %[1]s
			seal_key %[2]s-seal-key
			store %[3]s
			}`, s.services.url, confidential+"-key", stores[site])
		config.WriteString(strings.Replace(harness.Site(gateway), "http://", "http://"+site, 1))
	}
	return config.String()
}

// countTurn spreads the reloads after the first evenly over the turns.
func (s *soak) countTurn() {
	if n, step := s.turnsBegun.Add(1), s.turns/s.reloads; n%step == 0 && n/step < s.reloads {
		s.reloadDue <- struct{}{}
	}
}

func (s *soak) run(t *testing.T) {
	s.reloadDue = make(chan struct{}, s.reloads)
	var running sync.WaitGroup
	defer running.Wait() // no worker may outlive the test, even if a reload is fatal
	for range workers {
		running.Go(func() { s.work(t) })
	}
	go func() {
		running.Wait()
		close(s.reloadDue)
	}()
	for range s.reloadDue {
		s.reload(t)
	}
}

func (s *soak) work(t *testing.T) {
	c := client{soak: s, http: &http.Client{Transport: new(http.Transport)}}
	defer c.http.CloseIdleConnections()
	for !s.isDone() {
		n := int(s.dialogues.Add(1))
		d := newDialogue(c, n, s.mishapOf(n))
		if err := d.run(t.Context()); err != nil && !errors.Is(err, errOver) {
			s.failures.Add(1)
			t.Errorf("%v: %v", d, err)
		}
	}
}

// isDone allows extra turns for Redis to meet each fault, since the gateway asks
// it nothing for a while after one.
func (s *soak) isDone() bool {
	const mostFailures = 20
	turns := s.turnsBegun.Load()
	return turns >= s.turns && s.relay.struck.Load() >= int64(len(faults)) || turns >= 10*s.turns || s.failures.Load() >= mostFailures
}

// reload spoils every fourth configuration: as it is parsed, or as it is set up,
// before or after the spoilt gateway has opened its store.
func (s *soak) reload(t *testing.T) {
	n := s.reloadsBegun.Add(1)
	config := s.config(storeSize + int(n%3)*mib)
	if n%4 != 0 {
		s.caddy.Reload(t, config)
		return
	}
	spoilers := []string{"no_such_option", "seal_key {env.UNSET}", "model m {\nto a\n}\nupstream a {env.UNSET}"}
	spoilt := harness.Site("upstream " + s.services.url + "\nstore disk store\n" + spoilers[n/4%3])
	if s.caddy.TryReload(t, config+spoilt) == nil {
		t.Errorf("Caddy loaded\n%s", spoilt)
	}
	s.kinds.add("refused reloads")
}

func (s *soak) checkEveryFaultStruck(t *testing.T) {
	var names []string
	for _, m := range s.mishaps {
		names = append(names, m.String())
	}
	for _, f := range faults {
		names = append(names, redisFault(f))
	}
	if names = slices.DeleteFunc(names, func(name string) bool { return s.injected.of(name) > 0 }); len(names) > 0 {
		t.Errorf("these never struck: %v", names)
	}
}
