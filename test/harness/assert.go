package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience bounds every wait. It only turns a hang into a failure, so it is
// generous enough for a loaded machine.
const Patience = 2 * time.Minute

// M is a JSON object in a test's request.
type M = map[string]any

// Equal fails the test, and lets it go on, unless got and want are deeply equal.
func Equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %s\nwant %s", what, clip(fmt.Sprintf("%#v", got)), clip(fmt.Sprintf("%#v", want)))
	}
}

// EqualJSON compares two JSON values, each given as for [JSON].
func EqualJSON(t testing.TB, what string, got, want any) {
	t.Helper()
	if !sameJSON(JSON(got), JSON(want)) {
		t.Errorf("%s:\n got %s\nwant %s", what, clip(string(JSON(got))), clip(string(JSON(want))))
	}
}

// Contains fails the test unless text holds every one of parts.
func Contains(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%s", what, part, clip(text))
		}
	}
}

// Lacks fails the test if text holds any of parts.
func Lacks(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if at := strings.Index(text, part); at >= 0 {
			t.Errorf("%s holds %q:\n%s", what, part, clip(text[max(0, at-400):]))
		}
	}
}

// BothModes runs a test once for plain replies and once for streams.
func BothModes(t *testing.T, test func(t *testing.T, stream bool)) {
	t.Helper()
	t.Run("plain", func(t *testing.T) { test(t, false) })
	t.Run("stream", func(t *testing.T) { test(t, true) })
}

// Receive waits for a value on ch, or for ch to close.
func Receive[T any](t testing.TB, what string, ch <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-ch:
	case <-time.After(Patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

// Eventually polls for a change that announces itself in no other way.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// JSON encodes v. A string or a byte slice is taken to be JSON already.
func JSON(v any) json.RawMessage {
	switch v := v.(type) {
	case string:
		return json.RawMessage(v)
	case []byte:
		return v
	case json.RawMessage:
		return v
	}
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(err)
	}
	return bytes.TrimSpace(buf.Bytes())
}

func sameJSON(a, b []byte) bool {
	var left, right any
	return json.Unmarshal(a, &left) == nil && json.Unmarshal(b, &right) == nil && reflect.DeepEqual(left, right)
}

func clip(text string) string {
	const limit = 3000
	if len(text) <= limit {
		return text
	}
	return fmt.Sprintf("%s... (%d bytes)", text[:limit], len(text))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// journal is a list that only grows, and that readers can wait on.
type journal[T any] struct {
	mu      sync.Mutex
	entries []T
	grown   chan struct{}
}

func (j *journal[T]) add(entry T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
	if j.grown != nil {
		close(j.grown)
		j.grown = nil
	}
}

// read returns the entries so far, and a channel that closes at the next one.
func (j *journal[T]) read() ([]T, <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.grown == nil {
		j.grown = make(chan struct{})
	}
	return j.entries[:len(j.entries):len(j.entries)], j.grown
}

func (j *journal[T]) all() []T {
	entries, _ := j.read()
	return entries
}

// await returns the first entry that matches, given its position and value.
func (j *journal[T]) await(t testing.TB, what string, match func(int, T) bool) T {
	t.Helper()
	deadline := time.After(Patience)
	for next := 0; ; {
		entries, grown := j.read()
		for ; next < len(entries); next++ {
			if match(next, entries[next]) {
				return entries[next]
			}
		}
		select {
		case <-grown:
		case <-deadline:
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
