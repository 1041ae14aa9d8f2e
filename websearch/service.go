package websearch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/responses"
)

const (
	// A back end gets less time when another is waiting behind it.
	searchTimeout   = 20 * time.Second
	fallbackTimeout = 10 * time.Second

	// restPeriod is how long a back end that failed is tried last.
	restPeriod = time.Minute
)

// Service is a gateway's web search. It is safe for concurrent use.
type Service struct {
	members []*member
	pages   *pageReader // nil unless pages may be opened
	recent  recentSources
	logger  *zap.Logger
}

// member is a back end with its health.
type member struct {
	name     string
	backend  Backend
	logger   *zap.Logger
	failedAt atomic.Pointer[time.Time]
}

// NewService returns a service that tries backends in order. With openPages,
// models may also read the pages that they find.
func NewService(backends []Backend, openPages bool, logger *zap.Logger) *Service {
	s := &Service{logger: logger}
	for i, backend := range backends {
		typeName := fmt.Sprintf("%T", backend)
		name := strings.ToLower(typeName[strings.LastIndexByte(typeName, '.')+1:])
		s.members = append(s.members, &member{
			name:    name,
			backend: backend,
			logger:  logger.With(zap.String("backend", name), zap.Int("position", i+1)),
		})
	}
	if openPages {
		s.pages = publicPages
	}
	return s
}

// Trial is how one back end answered a test query.
type Trial struct {
	Backend string

	// Results is how many would have reached a model.
	Results int

	// Failure is nil if the back end answered.
	Failure *Error
}

// Try sends text to every back end in turn, for an operator's check.
func (s *Service) Try(ctx context.Context, text string) []Trial {
	query := Query{Text: text, Count: mediumContext.results, SnippetLength: mediumContext.snippet}
	trials := make([]Trial, len(s.members))
	for i, m := range s.members {
		results, failure := m.search(ctx, query, searchTimeout)
		trials[i] = Trial{Backend: m.name, Results: len(selectResults(results, domainFilter{}, mediumContext)), Failure: failure}
	}
	return trials
}

// search returns the first answer, even an empty one, or else the last failure.
func (s *Service) search(ctx context.Context, query Query) ([]Result, *Error) {
	failure := &Error{Reason: "no back end is configured"}
	for i, m := range s.inOrder() {
		timeout := fallbackTimeout
		if i == len(s.members)-1 {
			timeout = searchTimeout
		}
		var results []Result
		if results, failure = m.search(ctx, query, timeout); failure == nil {
			m.failedAt.Store(nil)
			return results, nil
		}
		if ctx.Err() != nil {
			break // The client left, which says nothing about the back end.
		}
		if !failure.blamesQuery() {
			m.failedAt.Store(new(time.Now()))
		}
		m.logger.Warn("web search failed", zap.Error(failure))
	}
	return nil, failure
}

// inOrder puts the back ends that failed lately behind the others.
func (s *Service) inOrder() []*member {
	var ready, resting []*member
	for _, m := range s.members {
		if at := m.failedAt.Load(); at != nil && time.Since(*at) < restPeriod {
			resting = append(resting, m)
		} else {
			ready = append(ready, m)
		}
	}
	return slices.Concat(ready, resting)
}

func (m *member) search(ctx context.Context, query Query, timeout time.Duration) ([]Result, *Error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	results, err := m.backend.Search(ctx, query)
	if err == nil {
		return results, nil
	}
	failure, ok := errors.AsType[*Error](err)
	switch {
	case ctx.Err() != nil:
		return nil, &Error{Reason: fmt.Sprintf("the service did not answer within %v", timeout)}
	case !ok:
		return nil, &Error{Reason: fmt.Sprintf("the back end returned an error of type %T", err)}
	case failure.blamesQuery() && query.Location != responses.Location{}:
		// Each service knows its own set of places, and a place is only a hint.
		query.Location = responses.Location{}
		return m.search(ctx, query, timeout)
	}
	return nil, failure
}
