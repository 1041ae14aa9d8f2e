package caddymodule

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/internal/turn"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/responses"
)

const (
	// firstBuffer is for a body of unknown length.
	firstBuffer = 16 << 10
	// trustedLength is the most that is set aside on a client's word alone.
	trustedLength = 4 << 20
	// maxZstdWindow is twice what RFC 9659 lets an HTTP sender use.
	maxZstdWindow = 16 << 20
)

var zstdReaders = sync.Pool{New: func() any {
	reader, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow)) // only bad options fail
	return reader
}}

// newTicket returns an empty share of the gateway for the caller to release.
func (h *Handler) newTicket(c *apiCall) *turn.Ticket {
	quota := turn.Quota{MaxInflight: h.Limits.MaxInflight, MaxConcurrent: int(h.Limits.MaxConcurrent)}
	return h.life.shared.admission.Ticket(c.Owner.Identity, quota)
}

// readBody returns the request's body, decompressed and counted on ticket.
func (h *Handler) readBody(c *apiCall, ticket *turn.Ticket) ([]byte, error) {
	body, err := h.decodeBody(c, ticket)
	if err == nil {
		c.r.Body = http.NoBody // which tells refuse that nothing is left
	}
	return body, err
}

func (h *Handler) decodeBody(c *apiCall, ticket *turn.Ticket) ([]byte, error) {
	limit := h.Limits.MaxBody
	if c.r.ContentLength > limit {
		return nil, turn.TooLarge("max_body", limit)
	}
	switch encoding := strings.ToLower(strings.TrimSpace(c.r.Header.Get("Content-Encoding"))); encoding {
	case "", "identity":
		return readAll(c.r.Body, c.r.ContentLength, limit, ticket)
	case "gzip", "x-gzip":
		reader, err := gzip.NewReader(http.MaxBytesReader(nil, c.r.Body, limit))
		if err != nil {
			return nil, unreadable(err)
		}
		return readAll(reader, -1, limit, ticket)
	case "zstd":
		reader, _ := zstdReaders.Get().(*zstd.Decoder)
		defer zstdReaders.Put(reader)
		defer reader.Reset(nil) //nolint:errcheck // only lets go of the body
		if err := reader.Reset(http.MaxBytesReader(nil, c.r.Body, limit)); err != nil {
			return nil, unreadable(err)
		}
		return readAll(reader, -1, limit, ticket)
	default:
		c.w.Header().Set("Accept-Encoding", "gzip, zstd")
		err := responses.Invalid("", "unsupported_encoding", "The Content-Encoding %.32q is not supported; use gzip or zstd", encoding)
		err.Status = http.StatusUnsupportedMediaType
		return nil, err
	}
}

// readAll reads at most limit bytes, and has ticket hold each before it is
// allocated. length is what the sender declared, or -1. The result is the ticket's,
// and is valid until that is released.
func readAll(source io.Reader, length, limit int64, ticket *turn.Ticket) ([]byte, error) {
	size, most, growth := int64(firstBuffer), limit, int64(4)
	if length >= 0 {
		size, most, growth = trustedLength, length, 16
	}
	var body []byte
	for ; int64(len(body)) <= most; size *= growth {
		// The ceiling is tried by itself, so that a body which fits under it can.
		if size = min(size, most); size > ticket.Ceiling() && int64(len(body)) <= ticket.Ceiling() {
			size = ticket.Ceiling()
		}
		if err := ticket.Hold(size); err != nil {
			return nil, err
		}
		// The extra byte is filled only by a body that goes on.
		body = ticket.Grow(body, int(size)+1)
		for len(body) < cap(body) {
			n, err := source.Read(body[len(body):cap(body)])
			body = body[:len(body)+n]
			if errors.Is(err, io.EOF) && len(body) < cap(body) {
				return body, nil
			} else if err != nil && !errors.Is(err, io.EOF) {
				return nil, unreadable(err)
			}
		}
	}
	return nil, turn.TooLarge("max_body", limit)
}

func unreadable(err error) error {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return turn.TooLarge("limit", tooLarge.Limit)
	}
	return responses.Invalid("", "invalid_body", "The body was cut short, or does not match its Content-Encoding")
}
