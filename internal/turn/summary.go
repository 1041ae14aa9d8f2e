package turn

import (
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/internal/upstream"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/responses"
)

// Refused is the status of a request that never became a response.
const Refused responses.Status = "refused"

// Summary is all that is logged or counted of a response. It holds no content.
type Summary struct {
	ResponseID string
	// Model is the client's name for it, and Route the operator's, if there is one.
	Model, Route string
	// Upstream and UpstreamModel are those of the last attempt.
	Upstream, UpstreamModel string
	Streamed                bool

	Status responses.Status
	Error  *responses.Error

	// Tokens is the usage that the client got, and Billed what all rounds cost.
	Tokens, Billed responses.Tokens
	// FirstToken is zero if the model wrote nothing.
	FirstToken, Duration time.Duration

	// Failovers counts the moves to another key or upstream.
	Rounds, Failovers           int
	WebSearches, FailedSearches int
	DroppedTools                []string
	// Unopened counts sealed reasoning items that were skipped.
	Unopened int
	// PrefixHash changes when the tools or the system message do, which costs
	// the upstream's prompt cache.
	PrefixHash string

	began time.Time
	// failed says that the latest attempt failed.
	failed bool
}

func (s *Summary) beginAttempt(target *upstream.Target) {
	if s.failed {
		s.Failovers++
	}
	s.Upstream, s.UpstreamModel, s.failed = target.Upstream.Name, target.Model, false
}

// report logs and counts a response. It returns err as a *[responses.Error], or nil.
func (g *Gateway) report(caller Caller, s *Summary, err error) error {
	level := zap.InfoLevel
	if s.Duration = time.Since(s.began); err != nil {
		s.Error = new(*responses.AsError(err))
		s.Error.Logged = true
		if err = s.Error; s.Error.Code == "cancelled" {
			s.Status = responses.Cancelled
		} else if s.Error.Status >= http.StatusInternalServerError {
			level = zap.ErrorLevel
		}
	}
	g.Observe(s)
	if entry := g.Logger.Check(level, "response"); entry != nil {
		entry.Write(s.fields(caller)...)
	}
	return err
}

func (s *Summary) fields(caller Caller) []zap.Field {
	fields := append(make([]zap.Field, 0, 24),
		zap.String("request_id", caller.RequestID),
		zap.String("response_id", s.ResponseID),
		zap.String("identity", caller.Owner.Identity),
		zap.String("model", s.Model),
		zap.String("upstream", s.Upstream),
		zap.String("status", string(s.Status)),
		zap.Bool("stream", s.Streamed),
		zap.Int64("input_tokens", s.Tokens.Input),
		zap.Int64("cached_tokens", s.Tokens.Cached),
		zap.Int64("output_tokens", s.Tokens.Output),
		zap.Int64("reasoning_tokens", s.Tokens.Reasoning),
		zap.Int64("billed_input_tokens", s.Billed.Input),
		zap.Int64("billed_cached_tokens", s.Billed.Cached),
		zap.Duration("first_token", s.FirstToken),
		zap.Duration("duration", s.Duration),
		zap.Int("rounds", s.Rounds),
		zap.Int("web_searches", s.WebSearches),
		zap.Int("failovers", s.Failovers),
		zap.String("prefix_hash", s.PrefixHash),
	)
	if s.DroppedTools != nil {
		fields = append(fields, zap.Strings("dropped_tools", s.DroppedTools))
	}
	if s.Unopened > 0 {
		fields = append(fields, zap.Int("unopened_reasoning", s.Unopened))
	}
	if s.Error != nil {
		fields = append(fields, zap.String("error_code", s.Error.Code), zap.Error(s.Error.Cause))
	}
	return fields
}
