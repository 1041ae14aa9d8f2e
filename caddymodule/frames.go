package caddymodule

import (
	"bufio"
	"cmp"
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/internal/bufpool"
)

// frameSink sends each event as a WebSocket message.
type frameSink struct {
	conn *websocket.Conn
	wire corkedConn
	// buffer holds the events that wait, and ends where each of them ends.
	buffer *bufpool.Buffer
	ends   []int
}

// Begin implements [turn.Sink].
func (s *frameSink) Begin(string) []byte {
	if s.buffer == nil {
		s.buffer = replyBuffers.Get()
	}
	return s.buffer.Bytes
}

// End implements [turn.Sink].
func (s *frameSink) End(buf []byte) { s.buffer.Bytes, s.ends = buf, append(s.ends, len(buf)) }

// Flush implements [turn.Sink]. It blocks while the client does not read, which
// in turn stops the reading of the upstream.
func (s *frameSink) Flush() (err error) {
	if s.buffer == nil {
		return nil
	}
	s.wire.cork()
	start := 0
	for _, end := range s.ends {
		if err == nil {
			err = s.conn.Write(context.Background(), websocket.MessageText, s.buffer.Bytes[start:end])
		}
		start = end
	}
	replyBuffers.Put(s.buffer)
	s.buffer, s.ends = nil, s.ends[:0]
	return cmp.Or(s.wire.uncork(), err)
}

// corkedConn makes a burst of messages one write, where the library would make
// one for each. It also sets the write deadline: Caddy's end at a hijack.
type corkedConn struct {
	net.Conn
	mu   sync.Mutex
	held *bufpool.Buffer
}

func (c *corkedConn) cork() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held = replyBuffers.Get()
}

func (c *corkedConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held == nil {
		return len(p), c.send(p)
	}
	c.held.Bytes = append(c.held.Bytes, p...)
	return len(p), nil
}

func (c *corkedConn) uncork() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.send(c.held.Bytes)
	replyBuffers.Put(c.held)
	c.held = nil
	return err
}

func (c *corkedConn) send(p []byte) error {
	if err := c.SetWriteDeadline(time.Now().Add(socketTiming.patience)); err != nil {
		return err
	}
	_, err := c.Conn.Write(p)
	return err
}

// hijackerOf returns a writer whose hijacked connection writes through the cork.
func (s *frameSink) hijackerOf(w http.ResponseWriter) http.ResponseWriter {
	return corkingHijacker{w, &s.wire}
}

type corkingHijacker struct {
	http.ResponseWriter
	wire *corkedConn
}

func (h corkingHijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	h.wire.Conn = conn
	buffered.Writer.Reset(h.wire)
	return conn, buffered, nil
}
