package main

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// lastToken ends every answer, so that a client can tell that all of it came.
const lastToken = "ENDOFANSWER"

// reply describes the upstream's answer.
type reply struct {
	tokens int
	// pace is the time between tokens. At zero they come as fast as they can.
	pace time.Duration
}

// script is a reply in its two wire forms.
type script struct {
	reply
	events [][]byte
	whole  []byte
}

func (r reply) script() *script {
	const head = `{"id":"chatcmpl-8f14e45fceea167a5a36dedd","object":"chat.completion%s","created":1700000000,"model":"bench",`
	usage := fmt.Sprintf(`"usage":{"prompt_tokens":100,"completion_tokens":%d,"total_tokens":%d}`, r.tokens, 100+r.tokens)
	s := &script{reply: r}
	event := func(format string, args ...any) {
		s.events = append(s.events, fmt.Appendf(nil, "data: "+head+"%s}\n\n", ".chunk", fmt.Sprintf(format, args...)))
	}
	const choice = `"choices":[{"index":0,"delta":{%s},"logprobs":null,"finish_reason":%s}]`
	event(choice, `"role":"assistant","content":""`, "null")
	var text strings.Builder
	for i := range r.tokens {
		word := token(i)
		if i == r.tokens-1 {
			word = lastToken
		}
		text.WriteString(word)
		event(choice, `"content":`+string(encode(word)), "null")
	}
	event(choice, "", `"stop"`)
	event(`"choices":[],%s`, usage)
	s.events = append(s.events, []byte("data: [DONE]\n\n"))
	s.whole = fmt.Appendf(nil, head+`"choices":[{"index":0,"message":{"role":"assistant","content":%s},"finish_reason":"stop"}],%s}`,
		"", encode(text.String()), usage)
	return s
}

// fakeUpstream answers every chat request with the current script.
type fakeUpstream struct {
	address string
	server  *http.Server
	script  atomic.Pointer[script]
	// captured takes the next request's body whenever it is nil.
	captured atomic.Pointer[[]byte]
	buffers  sync.Pool
}

func startUpstream(address string) (*fakeUpstream, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	u := &fakeUpstream{address: listener.Addr().String(), buffers: sync.Pool{New: func() any { return new(bytes.Buffer) }}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", u.complete)
	u.server = &http.Server{Handler: mux}
	go func() { _ = u.server.Serve(listener) }()
	return u, nil
}

func (u *fakeUpstream) complete(w http.ResponseWriter, r *http.Request) {
	s := u.script.Load()
	if !u.wantsStream(r) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(s.whole)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	flusher := http.NewResponseController(w)
	start := time.Now()
	for i, event := range s.events {
		if s.pace > 0 && i <= s.tokens {
			time.Sleep(time.Until(start.Add(time.Duration(i) * s.pace)))
		}
		if _, err := w.Write(event); err != nil || flusher.Flush() != nil {
			return
		}
	}
}

// wantsStream reads the request without decoding it, so that the fake keeps up.
// Quotes inside a text are escaped, so no text can match.
func (u *fakeUpstream) wantsStream(r *http.Request) bool {
	buf := u.buffers.Get().(*bytes.Buffer)
	defer u.buffers.Put(buf)
	buf.Reset()
	_, _ = buf.ReadFrom(r.Body)
	if u.captured.Load() == nil {
		u.captured.CompareAndSwap(nil, new(bytes.Clone(buf.Bytes())))
	}
	_, value, found := bytes.Cut(buf.Bytes(), []byte(`"stream":`))
	return found && bytes.HasPrefix(bytes.TrimSpace(value), []byte("true"))
}
