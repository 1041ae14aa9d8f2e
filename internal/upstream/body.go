package upstream

import (
	"bytes"
	"errors"
	"io"
	"net/http/httptrace"
	"sync"
	"sync/atomic"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/internal/bufpool"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/rawjson"
)

var ropes = sync.Pool{New: func() any { return new(rawjson.Rope) }}

// requestBody is a pooled body that refers to the caller's memory. The transport
// may still be sending it when the reply comes, so neither is recycled unless
// every send has ended.
type requestBody struct {
	rope *rawjson.Rope
	// whole reads the latest send of a body in one piece.
	whole *bytes.Reader
	// opened counts the sends that began, and sent those that ended.
	opened int32
	sent   atomic.Int32
}

func newRequestBody() *requestBody {
	rope, _ := ropes.Get().(*rawjson.Rope)
	return &requestBody{rope: rope}
}

// open begins a send.
func (b *requestBody) open() (_ io.ReadCloser, length int64) {
	b.opened++
	list := b.rope.Pieces()
	for _, piece := range list {
		length += int64(len(piece))
	}
	if len(list) == 1 { // net/http sends only its own kinds of reader in one write with the header
		b.whole = bytes.NewReader(list[0])
		return io.NopCloser(b.whole), length
	}
	return &pieces{list}, length
}

// reopen is for another try. If one idle connection was dead, so may the rest be,
// and net/http would go through them all. They are closed, or a server that fails
// on this very request would run it once on each.
func (b *requestBody) reopen(transport Transport) (io.ReadCloser, error) {
	const maxSends = 3
	if b.opened == maxSends {
		return nil, errors.New("the request has been sent too often")
	}
	transport.CloseIdleConnections()
	reader, _ := b.open()
	return reader, nil
}

func (b *requestBody) wrote(httptrace.WroteRequestInfo) { b.sent.Add(1) }

// recycle reports whether the transport has done with the body.
func (b *requestBody) recycle() bool {
	rope := b.rope
	if b.rope = nil; b.sent.Load() != b.opened {
		return false
	}
	if b.whole != nil {
		b.whole.Reset(nil) // the request lives as long as the stream
	}
	rope.Reset(bufpool.MaxKept)
	ropes.Put(rope)
	return true
}
