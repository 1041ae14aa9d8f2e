package caddymodule

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/zap"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/internal/turn"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/rawjson"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/responses"
)

// socketTiming is a variable so that tests need not wait an hour.
var socketTiming = struct{ lifetime, pingEvery, patience time.Duration }{60 * time.Minute, 30 * time.Second, time.Minute}

// maxQueuedFrames is how many requests may wait behind a running turn.
const maxQueuedFrames = 64

// socket is a WebSocket on /v1/responses. Its turns run one after another.
type socket struct {
	handler *Handler
	call    *apiCall
	conn    *websocket.Conn
	events  *frameSink
	frames  chan frame
	// memory is the last response, and held its share of max_inflight.
	memory turn.Memory
	held   *turn.Ticket
}

// frame is a message from the client, or why it could not be taken.
type frame struct {
	body   []byte
	ticket *turn.Ticket
	err    error
}

// serveSocket serves GET /v1/responses.
func (h *Handler) serveSocket(c *apiCall) error {
	if !strings.EqualFold(c.r.Header.Get("Upgrade"), "websocket") {
		c.w.Header().Set("Allow", http.MethodPost)
		return &responses.Error{
			Status: http.StatusMethodNotAllowed, Code: "method_not_allowed", Final: true,
			Message: "Listing responses is not supported. POST to this URL, or open a WebSocket on it.",
		}
	}
	defer detached.add()()
	events := new(frameSink)
	// The origin has been checked, by the same rule as for other requests.
	conn, err := websocket.Accept(events.hijackerOf(c.w), c.r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return nil //nolint:nilerr // Accept has answered
	}
	events.conn = conn
	// A frame that is a little too large is refused and read past; beyond that, the socket closes.
	conn.SetReadLimit(2*h.Limits.MaxBody + 1<<20)
	s := &socket{handler: h, call: c, conn: conn, events: events, frames: make(chan frame, maxQueuedFrames), held: h.newTicket(c)}
	s.serve()
	return nil
}

func (s *socket) serve() {
	ctx, cancel := context.WithCancel(s.call.r.Context())
	var workers sync.WaitGroup
	for _, work := range []func(context.Context) error{s.read, s.ping} {
		workers.Go(func() {
			defer cancel()
			s.logPanic(turn.Guard(func() error { return work(ctx) }))
		})
	}
	s.logPanic(turn.Guard(func() error { return s.runTurns(ctx) }))
	cancel()
	_ = s.conn.CloseNow()
	workers.Wait()
	for f := range s.frames {
		f.ticket.Release()
	}
	s.held.Release()
}

func (s *socket) logPanic(err error) {
	if err != nil {
		s.handler.gateway.Logger.Error("socket failed", zap.String("request_id", s.call.RequestID), zap.Error(err))
	}
}

// read goes on during a turn, since that is how pongs and a close are seen.
func (s *socket) read(ctx context.Context) error {
	defer close(s.frames)
	for {
		_, message, err := s.conn.Reader(ctx)
		if err != nil {
			return nil //nolint:nilerr // every socket ends so
		}
		f := frame{ticket: s.handler.newTicket(s.call)}
		if f.body, f.err = readAll(message, -1, s.handler.Limits.MaxBody, f.ticket); f.err != nil {
			f.ticket.Release()
			_, _ = io.Copy(io.Discard, message)
		}
		select {
		case s.frames <- f:
		default:
			f.ticket.Release()
			_ = s.conn.Close(websocket.StatusPolicyViolation, "too many requests are waiting")
			return nil
		}
	}
}

func (s *socket) ping(ctx context.Context) error {
	for alive := true; alive; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(socketTiming.pingEvery):
		}
		pingCtx, cancel := context.WithTimeout(ctx, socketTiming.patience)
		alive = s.conn.Ping(pingCtx) == nil
		cancel()
	}
	return nil
}

// runTurns ends between turns: after a reload, the client reconnects to the new
// configuration, so that no revoked key or old upstream lives on.
func (s *socket) runTurns(ctx context.Context) error {
	expiry := time.Now().Add(socketTiming.lifetime)
	expired := time.After(socketTiming.lifetime)
	for life := s.handler.life; ctx.Err() == nil; {
		if life.isRetired() {
			_ = s.conn.Close(websocket.StatusGoingAway, "the server is reloading; reconnect")
			break
		}
		if !time.Now().Before(expiry) {
			s.sendError(s.call.RequestID, responses.Invalid("", "websocket_connection_limit_reached",
				"This connection has reached its limit of 60 minutes. Open a new one to continue"))
			_ = s.conn.Close(websocket.StatusNormalClosure, "connection limit reached")
			break
		}
		select {
		case f, ok := <-s.frames:
			if !ok || !s.answer(ctx, f) {
				return nil
			}
		case <-life.retired:
		case <-expired:
		case <-ctx.Done():
		}
	}
	return nil
}

// answer runs one frame, and reports whether the socket stays open.
func (s *socket) answer(ctx context.Context, f frame) bool {
	defer f.ticket.Release()
	caller := s.call.Caller
	caller.RequestID, caller.Memory = newRequestID(), &s.memory
	if key := credentialOf(s.call.r); key != nil && !key.isValid() {
		s.sendError(caller.RequestID, errWrongKey)
		_ = s.conn.Close(websocket.StatusPolicyViolation, "the API key was revoked")
		return false
	}
	q, err := s.decode(f)
	var response *responses.Response
	if err != nil {
		err = s.handler.gateway.Refuse(caller, err)
	} else {
		response, err = s.run(ctx, caller, q, f.ticket)
	}
	// The client may send its next frame as soon as it has the last event.
	f.ticket.Release()
	failedContinuation := err != nil && s.memory.Last != nil && s.memory.Last.ID() == q.PreviousID
	if failedContinuation || s.held.Hold(int64(s.memory.Length)) != nil {
		s.memory = turn.Memory{}
		s.held.Release()
	}
	if response == nil {
		s.sendError(caller.RequestID, responses.AsError(err))
	}
	return s.events.Flush() == nil
}

// decode always returns a request, which after a fault holds what could be read.
func (s *socket) decode(f frame) (*responses.Request, error) {
	if f.err != nil {
		return new(responses.Request), f.err
	}
	q, err := responses.DecodeRequest(f.body, s.handler.Limits.maxElements())
	fault, _ := errors.AsType[*responses.Error](err)
	switch {
	case fault != nil && fault.Code == "invalid_json":
		return q, err
	case q.FrameType != "response.create":
		return new(responses.Request), responses.Invalid("type", "unsupported_event_type", "frames of type %.64q are not supported; send response.create", q.FrameType)
	case err != nil:
		return q, err
	case q.Background:
		return q, responses.Invalid("background", "unsupported_parameter", "a background response cannot be made on a WebSocket")
	}
	q.Stream = true
	return q, f.ticket.Begin()
}

func (s *socket) run(ctx context.Context, caller turn.Caller, q *responses.Request, ticket *turn.Ticket) (*responses.Response, error) {
	t, err := s.handler.gateway.Prepare(ctx, caller, q, ticket)
	if err != nil {
		return nil, err
	}
	streams := &s.handler.life.shared.streams
	streams.Add(1)
	defer streams.Add(-1)
	return t.Run(ctx, s.events)
}

func (s *socket) sendError(requestID string, err *responses.Error) {
	w := rawjson.Writer{Buf: s.events.Begin("error")}
	err.Write(w.Raw(`{"type":"error","status":`).Int(int64(err.Status)).Key("request_id").String(requestID).Key("error"))
	s.events.End(w.Raw("}").Buf)
	_ = s.events.Flush()
}
