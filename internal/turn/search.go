package turn

import (
	"context"
	"slices"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/responses"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/websearch"
)

// runSearches runs a round's searches side by side, and returns how many of them
// were over the budget.
func (t *Turn) runSearches(ctx context.Context, round *translate.Round) (refused int, err error) {
	searches := round.Searches()
	calls := make([]*websearch.Call, len(searches))
	for i, s := range searches {
		calls[i] = t.search.Begin(s.Action, s.Arguments)
		if round.IncompleteReason() != "" {
			calls[i].Failed, calls[i].Result = true, "The reply was cut off, so this call was not run."
		}
		round.Announce(s, calls[i].Action)
	}
	if len(calls) > 0 {
		t.pulse.flush()
	}
	if slices.ContainsFunc(searches, func(s *translate.Search) bool { return s.Action == responses.ActionOpenPage }) {
		for _, text := range t.prompt.UserTexts() {
			t.search.AllowLinksIn(text)
		}
	}
	ended := make([]chan struct{}, len(calls))
	for i, call := range calls {
		ended[i] = t.startSearch(ctx, call)
	}
	// Items are done in their order, which is the order that Codex keeps.
	for i, call := range calls {
		t.pulse.Pause()
		<-ended[i]
		t.pulse.Resume()
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		round.Resolve(searches[i], call.Action, call.Failed, call.Result)
		if t.summary.WebSearches++; call.Failed {
			t.summary.FailedSearches++
		}
		if call.Refused {
			refused++
		}
	}
	return refused, nil
}

func (t *Turn) startSearch(ctx context.Context, call *websearch.Call) (ended chan struct{}) {
	ended = make(chan struct{})
	go func() {
		defer close(ended)
		ctx, end := t.traceSearch(ctx, call)
		call.Run(ctx)
		end()
	}()
	return ended
}

func (t *Turn) newCiter() translate.Citer {
	if citer := t.search.NewCiter(); citer != nil {
		return citer
	}
	return nil // not a nil *Citer, which would have every delta decoded for it
}
