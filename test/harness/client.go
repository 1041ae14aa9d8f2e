package harness

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
)

// Model is the model that a request names if the test does not.
const Model = "test-model"

// Client calls a gateway, and fails the test on any response, stream or error
// body that a real client could not take. A body is given as for [JSON].
type Client struct {
	// URL is the origin, without /v1.
	URL string
	// Header is sent with each request.
	Header http.Header

	unchecked bool
}

// A connection per request keeps a restart from breaking the next call.
var httpClient = &http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}

// NewClient returns a client of the origin url that sends no key.
func NewClient(url string) Client {
	return Client{URL: url, Header: http.Header{"Content-Type": {"application/json"}}}
}

// As returns a client that sends the key of one of [Site]'s users.
func (c Client) As(user string) Client { return c.With("Authorization", "Bearer "+Key(user)) }

// With returns a client that sets a header, or omits it if value is empty.
func (c Client) With(name, value string) Client {
	c.Header = c.Header.Clone()
	c.Header.Del(name)
	if value != "" {
		c.Header.Set(name, value)
	}
	return c
}

// Unchecked returns a client for replies that are not whole responses, such as
// a stream resumed midway.
func (c Client) Unchecked() Client {
	c.unchecked = true
	return c
}

// Result is all that came back for one request.
type Result struct {
	// Response is the body, or a stream's terminal response.
	Response
	HTTPStatus int
	Header     http.Header
	Body       string
	Events     []Event
}

// Create makes a response without streaming, and requires status 200.
func (c Client) Create(t testing.TB, body any) *Result {
	t.Helper()
	return c.Send(t, false, body).OK(t)
}

// Stream makes a streamed response, reads it all, and requires status 200.
func (c Client) Stream(t testing.TB, body any) *Result {
	t.Helper()
	return c.Send(t, true, body).OK(t)
}

// Send posts to /v1/responses and accepts any status. It fills in "stream",
// and "model" if that is absent.
func (c Client) Send(t testing.TB, stream bool, body any) *Result {
	t.Helper()
	return c.Do(t, http.MethodPost, "/v1/responses", complete(t, stream, body))
}

// Open starts a streamed response, for a test that acts while it runs. It
// returns once the headers have come, which takes a first upstream chunk.
func (c Client) Open(t testing.TB, body any) *Live {
	t.Helper()
	return c.Begin(t, http.MethodPost, "/v1/responses", complete(t, true, body))
}

// Do sends body, which may be nil, exactly as it is, and reads the whole reply.
func (c Client) Do(t testing.TB, method, path string, body any) *Result {
	t.Helper()
	return c.Begin(t, method, path, body).Finish(t)
}

// Begin is [Client.Do] up to the reply's headers.
func (c Client) Begin(t testing.TB, method, path string, body any) *Live {
	t.Helper()
	var payload io.Reader
	if body != nil {
		payload = bytes.NewReader(JSON(body))
	}
	req, err := http.NewRequestWithContext(t.Context(), method, c.URL+path, payload)
	must(t, err)
	req.Header, req.Host = c.Header.Clone(), c.Header.Get("Host")
	resp, err := httpClient.Do(req)
	must(t, err)
	return newLive(resp, !c.unchecked)
}

func complete(t testing.TB, stream bool, body any) json.RawMessage {
	t.Helper()
	var fields map[string]json.RawMessage
	must(t, json.Unmarshal(JSON(body), &fields))
	if fields["model"] == nil {
		fields["model"] = JSON(`"` + Model + `"`)
	}
	if stream {
		fields["stream"] = JSON(true)
	}
	return JSON(fields)
}

// OK stops the test unless the HTTP status is 200.
func (r *Result) OK(t testing.TB) *Result {
	t.Helper()
	if r.HTTPStatus != http.StatusOK {
		t.Fatalf("HTTP status %d: %s", r.HTTPStatus, clip(r.Body))
	}
	return r
}

// WantError requires an HTTP error. An empty code or param is not compared.
func (r *Result) WantError(t testing.TB, status int, code, param string) {
	t.Helper()
	if r.HTTPStatus != status || r.Error.Message == "" ||
		code != "" && r.Error.Code != code || param != "" && r.Error.Param != param {
		t.Errorf("want status %d, code %q and param %q; got %d: %s", status, code, param, r.HTTPStatus, clip(r.Body))
	}
}

// Item stops the test unless the output has exactly one item of a type.
func (r *Result) Item(t testing.TB, itemType string) Item {
	t.Helper()
	items := r.Items(itemType)
	if len(items) != 1 {
		t.Fatalf("want one %s item; status %q, error %q, output %s", itemType, r.Status, r.Error.Message, clip(string(r.Fields["output"])))
	}
	return items[0]
}

// EventsOf returns the events of a type, whose "response." may be left out.
func (r *Result) EventsOf(eventType string) (events []Event) {
	for _, event := range r.Events {
		if event.is(eventType) {
			events = append(events, event)
		}
	}
	return events
}

func (e Event) is(eventType string) bool {
	return e.Type == "response."+strings.TrimPrefix(eventType, "response.")
}
