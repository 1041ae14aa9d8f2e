package soak

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// tally counts by name. The zero value is ready, and safe for concurrent use.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

// add returns the new count.
func (t *tally) add(name string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[name]++
	return t.counts[name]
}

func (t *tally) of(name string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[name]
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(t.counts)) {
		entries = append(entries, fmt.Sprintf("%s: %d", name, t.counts[name]))
	}
	return strings.Join(entries, ", ")
}
