// Package secret holds configured values that may come from the environment or
// from a file that the operator edits while the server runs.
package secret

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"
)

// refreshAfter is how stale a value may be. Caddy skips the reload of an
// unchanged config, so an edited file has to be noticed without one.
const refreshAfter = 2 * time.Second

var placeholder = regexp.MustCompile(`\{[\w-]+\.[^{}]*\}`)

// Expander replaces placeholders. Caddy's replacer is one.
type Expander interface {
	ReplaceOrErr(input string, errOnEmpty, errOnUnknown bool) (string, error)
}

// Secret is safe for concurrent use. A nil Secret has the empty value.
type Secret struct {
	template string
	expander Expander
	current  atomic.Pointer[reading]
}

type reading struct {
	value  string
	digest [sha256.Size]byte
	at     time.Time
}

func newReading(value string) *reading {
	return &reading{value, sha256.Sum256([]byte(value)), time.Now()}
}

// CheckTemplate refuses placeholders other than {env.*} and {file.*}. Any other
// could let a request choose the credential.
func CheckTemplate(template string) error {
	for _, name := range placeholder.FindAllString(template, -1) {
		if !strings.HasPrefix(name, "{env.") && !strings.HasPrefix(name, "{file.") {
			return fmt.Errorf("placeholder %s is not allowed here: only {env.*} and {file.*} are", name)
		}
	}
	return nil
}

// New resolves template, which must yield one line that is not empty.
func New(template string, expander Expander) (*Secret, error) {
	if err := CheckTemplate(template); err != nil {
		return nil, err
	}
	s := &Secret{template: template, expander: expander}
	value, err := s.read()
	if err != nil {
		return nil, err
	}
	s.current.Store(newReading(value))
	return s, nil
}

// Value returns the secret. It is empty while its file is empty or gone, which
// is how an operator revokes it.
func (s *Secret) Value() string {
	if s == nil {
		return ""
	}
	return s.fresh().value
}

// Matches reports, in constant time, whether digest is the SHA-256 of the secret.
// Nothing matches a secret that is empty.
func (s *Secret) Matches(digest [sha256.Size]byte) bool {
	current := s.fresh()
	return subtle.ConstantTimeCompare(current.digest[:], digest[:]) == 1 && current.value != ""
}

func (s *Secret) fresh() *reading {
	current := s.current.Load()
	if time.Since(current.at) >= refreshAfter {
		value, _ := s.read()
		current = newReading(value)
		s.current.Store(current)
	}
	return current
}

// read expands only what looks like a placeholder, so that other braces in a
// key stay as typed. Its errors name the placeholder and never the value.
func (s *Secret) read() (string, error) {
	var failure error
	value := placeholder.ReplaceAllStringFunc(s.template, func(name string) string {
		text, err := s.expander.ReplaceOrErr(name, true, true)
		text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
		if err != nil || text == "" {
			failure = fmt.Errorf("%s is missing or empty", name)
		} else if strings.ContainsAny(text, "\r\n") {
			failure = fmt.Errorf("%s holds more than one line", name)
		}
		return text
	})
	if failure != nil {
		return "", failure
	}
	if value == "" {
		return "", errors.New("the value is empty")
	}
	return value, nil
}
