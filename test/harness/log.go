package harness

import (
	"bufio"
	"encoding/json"
	"io"
	"strings"
	"testing"
)

// crashMarks are what the runtime, net/http and a recovered panic's stack print.
var crashMarks = []string{"WARNING: DATA RACE", "panic: ", "panic serving", "fatal error: ", "runtime/panic.go"}

// LogEntry is one line of Caddy's output.
type LogEntry struct {
	Level   string `json:"level"`
	Logger  string `json:"logger"`
	Message string `json:"msg"`
	// Fields holds every member of the line. Numbers are float64.
	Fields M      `json:"-"`
	Line   string `json:"-"`
}

func (c *Caddy) capture(output io.Reader, serving chan<- struct{}) {
	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadBytes('\n')
		if len(line) > 0 {
			entry := LogEntry{Line: string(line)}
			// A crash report is not JSON, and is kept as a bare line.
			_ = json.Unmarshal(line, &entry)
			_ = json.Unmarshal(line, &entry.Fields)
			c.log.add(entry)
			if entry.Message == "serving initial configuration" {
				close(serving)
			}
		}
		if err != nil {
			return
		}
	}
}

// Log is everything that Caddy has printed so far, across restarts. To show
// that something is absent, call [Caddy.Stop] first.
func (c *Caddy) Log() string {
	var text strings.Builder
	for _, entry := range c.log.all() {
		text.WriteString(entry.Line)
	}
	return text.String()
}

// AwaitLog waits for the first entry that matches.
func (c *Caddy) AwaitLog(t testing.TB, match func(LogEntry) bool) LogEntry {
	t.Helper()
	return c.log.await(t, "a log entry", func(_ int, entry LogEntry) bool { return match(entry) })
}

// Summaries waits for the gateway to have logged n responses, and returns all
// that it has logged.
func (c *Caddy) Summaries(t testing.TB, n int) (summaries []LogEntry) {
	t.Helper()
	if n > 0 {
		c.AwaitLog(t, func(entry LogEntry) bool {
			if entry.isSummary() {
				n--
			}
			return n == 0
		})
	}
	for _, entry := range c.log.all() {
		if entry.isSummary() {
			summaries = append(summaries, entry)
		}
	}
	return summaries
}

func (e LogEntry) isSummary() bool {
	return e.Logger == "http.handlers.responses_gateway" && e.Message == "response"
}
