package harness

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Upstream is a scripted Chat Completions server. A request that a strict
// vendor would refuse gets a 400 and fails the test.
//
// A request is answered by the first that applies of [Upstream.When],
// [Upstream.Queue] and [Upstream.Handle], or else with the text "ok".
type Upstream struct {
	// URL is the base URL, ending in /v1.
	URL string
	// Mux takes further routes, such as "GET /v1/models".
	Mux *http.ServeMux

	t        testing.TB
	requests journal[*Request]

	mu      sync.Mutex
	rules   Rules
	matches []match
	queue   []Reply
	handler func(*Request) Reply
}

type match struct {
	text  string
	reply Reply
}

// NewUpstream starts an upstream that lasts as long as the test.
func NewUpstream(t testing.TB) *Upstream {
	u := &Upstream{t: t, Mux: http.NewServeMux(), handler: func(*Request) Reply { return Reply{Text: "ok"} }}
	u.Mux.HandleFunc("POST /v1/chat/completions", u.complete)
	u.URL = Serve(t, u.Mux) + "/v1"
	return u
}

// Serve runs a loopback server for the length of the test and returns its URL.
func Serve(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// Refusing returns a loopback URL that refuses connections. Its port is bound
// for the length of the test, so no other server can turn up there.
func Refusing(t testing.TB) string {
	t.Helper()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	must(t, err)
	syscall.CloseOnExec(socket)
	t.Cleanup(func() { _ = syscall.Close(socket) })
	must(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := syscall.Getsockname(socket)
	must(t, err)
	return fmt.Sprintf("http://127.0.0.1:%d", address.(*syscall.SockaddrInet4).Port)
}

// Queue adds replies that are each used once, in order.
func (u *Upstream) Queue(replies ...Reply) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.queue = append(u.queue, replies...)
}

// When answers every request whose last message contains text.
func (u *Upstream) When(text string, reply Reply) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.matches = append(u.matches, match{text, reply})
}

// Handle answers all other requests. It may run concurrently, and may block.
func (u *Upstream) Handle(handler func(*Request) Reply) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.handler = handler
}

// Always answers all other requests with one reply.
func (u *Upstream) Always(reply Reply) { u.Handle(func(*Request) Reply { return reply }) }

// SetRules changes what the upstream refuses.
func (u *Upstream) SetRules(rules Rules) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.rules = rules
}

// Requests returns the chat requests so far.
func (u *Upstream) Requests() []*Request { return u.requests.all() }

// Count is the number of chat requests so far.
func (u *Upstream) Count() int { return len(u.Requests()) }

// Last returns the latest chat request, and stops the test if there is none.
func (u *Upstream) Last(t testing.TB) *Request {
	t.Helper()
	requests := u.Requests()
	if len(requests) == 0 {
		t.Fatal("no request reached the upstream")
	}
	return requests[len(requests)-1]
}

// Await waits for the nth chat request, counting from 1.
func (u *Upstream) Await(t testing.TB, n int) *Request {
	t.Helper()
	return u.requests.await(t, "an upstream request", func(i int, _ *Request) bool { return i+1 == n })
}

func (u *Upstream) complete(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	abandoned := make(chan struct{})
	request := &Request{Header: r.Header, URL: r.URL, Body: string(body), Abandoned: abandoned}
	reply := u.script(request)(request)
	if !reply.write(r.Context(), w, request) {
		close(abandoned)
	}
}

// script records a request and chooses what answers it.
func (u *Upstream) script(request *Request) func(*Request) Reply {
	u.mu.Lock()
	defer u.mu.Unlock()
	err := request.decode()
	if err == nil {
		err = u.rules.Check(request)
	}
	u.requests.add(request)

	matched := slices.IndexFunc(u.matches, func(m match) bool { return strings.Contains(request.LastText(), m.text) })
	var reply Reply
	switch {
	case err != nil:
		u.t.Errorf("the upstream refuses this request: %v\n%s", err, clip(request.Body))
		reply = Failure(http.StatusBadRequest, err.Error())
	case matched >= 0:
		reply = u.matches[matched].reply
	case len(u.queue) > 0:
		reply, u.queue = u.queue[0], u.queue[1:]
	default:
		return u.handler
	}
	return func(*Request) Reply { return reply }
}
