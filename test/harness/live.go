package harness

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
)

// Live is a reply that is still being read. Its Result fills as it goes.
type Live struct {
	Result

	body     io.Closer
	lines    *bufio.Reader
	received strings.Builder
	checked  bool
	checker  Checker
	sawDone  bool
}

func newLive(resp *http.Response, checked bool) *Live {
	live := &Live{Result: Result{HTTPStatus: resp.StatusCode, Header: resp.Header}, body: resp.Body, checked: checked}
	live.lines = bufio.NewReader(io.TeeReader(resp.Body, &live.received))
	return live
}

// Next reads one event. It returns false at the end of the stream.
func (l *Live) Next(t testing.TB) (Event, bool) {
	t.Helper()
	name, data, err := l.frame()
	if data == "[DONE]" {
		l.sawDone = true
		return l.Next(t)
	}
	if errors.Is(err, io.EOF) {
		return Event{}, false
	}
	must(t, err)
	event, err := ParseEvent([]byte(data))
	if err == nil && (name != event.Type || l.sawDone) {
		err = errors.New("an event must be named after its type and precede [DONE]")
	}
	if err == nil && l.checked {
		err = l.checker.Add(event)
	}
	if err != nil {
		t.Fatalf("event %d: %v\n%s", len(l.Events), err, clip(data))
	}
	l.Events = append(l.Events, event)
	if event.Response.ID != "" {
		l.Response = event.Response
	}
	return event, true
}

func (l *Live) frame() (name, data string, err error) {
	for hasData := false; ; {
		line, err := l.lines.ReadString('\n')
		if errors.Is(err, io.EOF) && (line != "" || hasData) {
			return "", "", errors.New("the reply ends inside an event: " + clip(l.received.String()))
		}
		if err != nil {
			return "", "", err
		}
		switch field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":"); {
		case field == "event":
			name = strings.TrimPrefix(value, " ")
		case field == "data" && hasData:
			return "", "", errors.New("an event's data spans lines")
		case field == "data":
			data, hasData = strings.TrimPrefix(value, " "), true
		case line == "\n" && hasData:
			return name, data, nil
		}
	}
}

// Until reads up to an event of a type, whose "response." may be left out.
func (l *Live) Until(t testing.TB, eventType string) Event {
	t.Helper()
	for {
		event, ok := l.Next(t)
		if !ok {
			t.Fatalf("the stream ended without %s:\n%s", eventType, clip(l.received.String()))
		}
		if event.is(eventType) {
			return event
		}
	}
}

// Close hangs up, as a client that leaves does.
func (l *Live) Close() { _ = l.body.Close() }

// Finish reads the rest of the reply.
func (l *Live) Finish(t testing.TB) *Result {
	t.Helper()
	defer l.Close()
	var err error
	if strings.HasPrefix(l.Header.Get("Content-Type"), "text/event-stream") {
		err = l.finishStream(t)
	} else {
		err = l.finishBody(t)
	}
	l.Body = l.received.String()
	if err != nil && l.checked {
		t.Fatalf("%v\n%s", err, clip(l.Body))
	}
	return &l.Result
}

func (l *Live) finishStream(t testing.TB) error {
	t.Helper()
	for more := true; more; {
		_, more = l.Next(t)
	}
	if err := l.checker.End(); err != nil {
		return err
	}
	if !l.sawDone {
		return errors.New("the stream ended without [DONE]")
	}
	return nil
}

func (l *Live) finishBody(t testing.TB) error {
	t.Helper()
	body, err := io.ReadAll(l.lines)
	must(t, err)
	if !strings.HasPrefix(l.Header.Get("Content-Type"), "application/json") || len(body) == 0 {
		return nil
	}
	if err := json.Unmarshal(body, &l.Response); err != nil {
		return err
	}
	switch {
	case l.HTTPStatus >= http.StatusBadRequest:
		return checkShape("error body", body)
	case l.Object == "response":
		return CheckResponse(body)
	}
	return nil
}
