package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"sync/atomic"
	"time"
)

const (
	benchKey       = "bench-key"
	requestTimeout = time.Minute
)

// target is a server under load.
type target struct {
	name, url, key string
	pids           []int
	// chat marks a server that speaks Chat Completions.
	chat bool
}

// client is one of a load's clients.
type client struct {
	*load
	completed *atomic.Int64
	// waits holds each request's time to its first token.
	waits []time.Duration

	reply bytes.Buffer
	sent  time.Time
}

// send makes one request, and counts it if the whole answer came.
func (c *client) send(ctx context.Context, body []byte) error {
	path := "/responses"
	if c.target.chat {
		path = "/chat/completions"
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.target.url+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Authorization", "Bearer "+c.target.key)
	if c.workload.encoding != "" && !c.target.chat {
		req.Header.Set("Content-Encoding", c.workload.encoding)
	}
	c.begin()
	resp, err := c.http.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if c.workload.secure && resp.ProtoMajor != 2 {
		return fmt.Errorf("the %s answered in %s", c.target.name, resp.Proto)
	}
	if _, err := io.Copy(c, resp.Body); err != nil {
		return err
	}
	return c.finish(resp.StatusCode)
}

func (c *client) begin() {
	c.reply.Reset()
	c.sent = time.Now()
}

// Write takes a piece of the reply, and notes when the first token is in.
func (c *client) Write(piece []byte) (int, error) {
	unsearched := max(0, c.reply.Len()-len(firstToken))
	c.reply.Write(piece)
	if !c.sent.IsZero() && bytes.Contains(c.reply.Bytes()[unsearched:], []byte(firstToken)) {
		c.waits, c.sent = append(c.waits, time.Since(c.sent)), time.Time{}
	}
	return len(piece), nil
}

func (c *client) finish(status int) error {
	reply := c.reply.Bytes()
	holds := func(text string) bool { return bytes.Contains(reply, []byte(text)) }
	completed := c.target.chat || holds(`"completed"`) && holds(c.workload.expect) && !holds(`"failed"`)
	if status != http.StatusOK || !holds(lastToken) || !completed {
		return fmt.Errorf("the %s gave no whole answer: status %d, ending in %q", c.target.name, status, reply[max(0, len(reply)-300):])
	}
	c.completed.Add(1)
	return nil
}

// member returns the first string of that name in the last reply.
func (c *client) member(name string) (string, error) {
	_, rest, _ := bytes.Cut(c.reply.Bytes(), []byte(`"`+name+`":`))
	match := leadingString.FindSubmatch(rest)
	if match == nil {
		return "", fmt.Errorf("the %s's answer has no %s", c.target.name, name)
	}
	return string(match[1]), nil
}

var leadingString = regexp.MustCompile(`^\s*"([^"]+)"`)
