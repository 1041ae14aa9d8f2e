package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/chat"
)

// usageWait is how long usage may trail the finish reason.
const usageWait = 3 * time.Second

// Reply is an upstream's answer, streamed or not, as a series of chunks.
type Reply struct {
	target *Target
	x      Exchange
	ctx    context.Context
	cancel context.CancelCauseFunc

	body   io.ReadCloser
	header http.Header
	events eventReader
	// window is the context length that Ollama reported, if it was asked.
	window int64

	// silence cancels the call. Only a chunk puts it off: comments do not.
	silence    *time.Timer
	progressed bool
	// listening says that we are waiting for the upstream, not for the client.
	listening atomic.Bool
	// finished is set by a finish reason, complete by [DONE] or the end of a
	// plain body, and drained by the end of the bytes.
	finished, complete, drained bool
}

// Next reads the next chunk into c, which is valid until the next call. No event
// may be longer than maxEvent bytes. At the reply's proper end it returns
// io.EOF, and otherwise an error that holds a *[Fault].
func (r *Reply) Next(c *chat.Chunk, maxEvent int) error {
	if r.complete {
		return io.EOF
	}
	if r.events.buffer == nil {
		r.events.start(replyBody{r}, maxEvent)
	}
	switch event, err := r.events.next(c); {
	case err == nil && event.isDone:
		r.complete = true
		return io.EOF
	case err == nil && (event.isError || c.Failed):
		return r.fault(http.StatusOK, event.data)
	case err == nil:
		r.complete = event.isWhole
		if c.Finish != "" {
			r.finished = true
		} else if r.finished && c.HasOutput() { // some servers send a finish reason after each call
			r.finished = false
		}
		r.progressed = r.progressed || c.HasChoice || c.Finish != ""
		return nil
	case r.finished: // nothing but usage can be missing
		return io.EOF
	case errors.Is(err, io.EOF):
		return Unusable("Its reply was empty, or stopped before the end.")
	case errors.Is(err, errMalformed):
		return Unusable("Its reply is not in the Chat Completions format.")
	case errors.Is(err, errTooLong):
		return Unusable("Its reply has an event that is too long.")
	default:
		return broken(r.ctx, err)
	}
}

// Overran returns an overflow if usage shows that the server dropped part of the
// prompt while it answered.
func (r *Reply) Overran(usage *chat.Usage) error {
	if usage != nil {
		if fault := ollamaOverran(r.window, usage.Prompt, usage.Completion); fault != nil {
			return fault
		}
	}
	return nil
}

// Unusable returns the fault for a reply that cannot be used. why is the
// gateway's own sentence, so it is logged too.
func Unusable(why string) error {
	return fmt.Errorf("%w: %s", &Fault{Kind: Unavailable, Status: http.StatusOK, Message: why}, why)
}

// replyBody is the bytes of a reply.
type replyBody struct{ *Reply }

// Read is where the turn blocks, and so where its events are flushed: no token
// waits, and a burst is one write.
func (r replyBody) Read(p []byte) (int, error) {
	r.x.Pause()
	defer r.x.Resume()
	if r.progressed && r.finished {
		r.silence.Reset(usageWait)
	} else if r.progressed {
		r.silence.Reset(r.target.Upstream.IdleTimeout)
	}
	r.listening.Store(true)
	n, err := r.body.Read(p)
	r.listening.Store(false)
	r.progressed, r.drained = false, err != nil
	return n, err
}

// expire ends a silent call. A client that is slow to read is not the upstream's silence.
func (r *Reply) expire() {
	if r.listening.Load() {
		r.cancel(errSilent)
	} else if r.ctx.Err() == nil {
		r.silence.Reset(min(time.Second, r.target.Upstream.IdleTimeout))
	}
}
