package secret

import (
	"crypto/sha256"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type values map[string]string

func (v values) ReplaceOrErr(input string, _, _ bool) (string, error) {
	if value, ok := v[input]; ok {
		return value, nil
	}
	return "", errors.New("unknown")
}

func TestTemplatesResolveAsPeopleWriteThem(t *testing.T) {
	known := values{"{env.KEY}": "k1", "{file./key}": "\ufeffk2\r\n", "{env.NESTED}": "{env.KEY}"}
	for template, want := range map[string]string{
		"plain":            "plain",
		"with{braces}":     "with{braces}",
		"Bearer {env.KEY}": "Bearer k1",
		"{file./key}":      "k2",
		"{env.NESTED}":     "{env.KEY}",
	} {
		if s, err := New(template, known); err != nil || s.Value() != want {
			t.Errorf("%s gave %q, %v; want %q", template, s.Value(), err, want)
		}
	}
}

func TestBadTemplatesAreNamedWithoutTheirValue(t *testing.T) {
	known := values{"{file./two}": "hunter2\nmore", "{env.BLANK}": " "}
	for _, template := range []string{"{http.request.header.X-Key}", "{env.UNSET}", "{env.BLANK}", "{file./two}"} {
		_, err := New(template, known)
		if err == nil || !strings.Contains(err.Error(), template) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave the error %v", template, err)
		}
	}
}

func TestEditedFileTakesEffectAndAnEmptyOneRevokes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := values{"{file./key}": "old"}
		s, err := New("{file./key}", files)
		if err != nil {
			t.Fatal(err)
		}
		files["{file./key}"] = "new"
		time.Sleep(refreshAfter)
		if !s.Matches(sha256.Sum256([]byte("new"))) || s.Matches(sha256.Sum256([]byte("old"))) {
			t.Errorf("after an edit the secret is %q", s.Value())
		}
		files["{file./key}"] = ""
		time.Sleep(refreshAfter)
		if s.Value() != "" || s.Matches(sha256.Sum256(nil)) {
			t.Errorf("an emptied secret is %q, or matches the empty key", s.Value())
		}
	})
}
