package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const searchHits = 8

// fakeUpstream is a chat server that follows the current script, and a SearXNG.
type fakeUpstream struct {
	plain, secure *httptest.Server
	// identity is the secure server's certificate and key in PEM. Caddy serves it too.
	identity []byte
	// trust accepts that certificate.
	trust *tls.Config

	script atomic.Pointer[script]
	// captured, while it is not nil, is replaced by each request's body.
	captured atomic.Pointer[[]byte]
	buffers  sync.Pool
	// open counts the chat requests being answered, and mostOpen is its peak.
	open, mostOpen atomic.Int64
}

func startUpstream(address string) (*fakeUpstream, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	u := &fakeUpstream{buffers: sync.Pool{New: func() any { return new(bytes.Buffer) }}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", u.complete)
	mux.Handle("/search", searchService())
	u.plain = &httptest.Server{Listener: listener, Config: &http.Server{Handler: mux}}
	u.plain.Start()
	u.secure = httptest.NewUnstartedServer(mux)
	u.secure.EnableHTTP2 = true
	u.secure.StartTLS()

	u.trust = &tls.Config{RootCAs: x509.NewCertPool()}
	u.trust.RootCAs.AddCert(u.secure.Certificate())
	key, err := x509.MarshalPKCS8PrivateKey(u.secure.TLS.Certificates[0].PrivateKey)
	u.identity = append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: u.secure.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	return u, err
}

func (u *fakeUpstream) close() {
	u.plain.Close()
	u.secure.Close()
}

func (u *fakeUpstream) url(secure bool) string {
	if secure {
		return u.secure.URL
	}
	return u.plain.URL
}

func (u *fakeUpstream) complete(w http.ResponseWriter, r *http.Request) {
	defer u.open.Add(-1)
	for open := u.open.Add(1); ; {
		if most := u.mostOpen.Load(); open <= most || u.mostOpen.CompareAndSwap(most, open) {
			break
		}
	}
	s := u.script.Load()
	stream := u.choose(s, r)
	if stream == nil {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(s.whole)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	flusher := http.NewResponseController(w)
	start := time.Now()
	for i, event := range stream {
		// The role and the first token come at once, and the ending a pace after the last.
		if s.pace > 0 && i <= s.tokens+1 {
			time.Sleep(time.Until(start.Add(time.Duration(i-1) * s.pace)))
		}
		if _, err := w.Write(event); err != nil || flusher.Flush() != nil {
			return
		}
	}
}

// choose returns the events that answer a request, or nil if it wants no stream.
// It searches the body instead of decoding it, so that the fake keeps up. Quotes
// inside a text are escaped, so no text can match.
func (u *fakeUpstream) choose(s *script, r *http.Request) [][]byte {
	buf := u.buffers.Get().(*bytes.Buffer)
	defer u.buffers.Put(buf)
	buf.Reset()
	_, _ = buf.ReadFrom(r.Body)
	if u.captured.Load() != nil {
		u.captured.Store(new(bytes.Clone(buf.Bytes())))
	}
	_, streams, _ := bytes.Cut(buf.Bytes(), []byte(`"stream":`))
	switch {
	case !bytes.HasPrefix(bytes.TrimSpace(streams), []byte("true")):
		return nil
	case s.searches != nil && !bytes.Contains(buf.Bytes(), []byte(`"tool_call_id"`)):
		return s.searchRound
	}
	return s.answer
}

// searchService takes as long as the query says.
func searchService() http.HandlerFunc {
	var hits []string
	for i := range searchHits {
		hits = append(hits, fmt.Sprintf(`{"title":"Page %d","url":"https://example.com/%[1]d","content":%s}`, i, encode(prose(i, 300))))
	}
	results := []byte(`{"results":[` + strings.Join(hits, ",") + `]}`)
	return func(w http.ResponseWriter, r *http.Request) {
		wait, _ := time.ParseDuration(r.FormValue("q"))
		time.Sleep(wait)
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(results)
	}
}
