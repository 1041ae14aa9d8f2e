package operate

import (
	"net/http"
	"strings"
	"testing"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/operate/manual"
)

func TestARequestIDTiesTheErrorTheLogAndTheUpstreamCall(t *testing.T) {
	t.Parallel()
	up := NewUpstream(t)
	gw := Start(t, strings.Replace(Site("upstream "+up.URL), "{\n", "{\nlog\n", 1))
	seen := map[string]bool{"": true, "chosen": true}
	for name, c := range map[string]struct {
		stream bool
		reply  Reply
	}{
		"an error":        {false, Failure(http.StatusInternalServerError, "Oops.")},
		"a stream's":      {true, Failure(http.StatusInternalServerError, "Oops.")},
		"a failed stream": {true, Reply{Text: "One two three.", Cut: true, After: 2}},
	} {
		up.Queue(c.reply)
		id := gw.With("X-Request-Id", "chosen").Send(t, c.stream, hello).Header.Get("X-Request-Id")
		if seen[id] {
			t.Fatalf("%s: the id %q is not new", name, id)
		}
		seen[id] = true
		Equal(t, name+": the upstream's id", up.Last(t).Header.Get("X-Request-Id"), id)
		for _, message := range []string{"upstream failed", "response", "handled request"} {
			gw.AwaitLog(t, func(entry LogEntry) bool { return entry.Message == message && strings.Contains(entry.Line, id) })
		}
	}

	id := gw.Do(t, http.MethodPost, "/v1/responses", "{").Header.Get("X-Request-Id")
	refusal := gw.AwaitLog(t, func(entry LogEntry) bool { return entry.Fields["request_id"] == id })
	Equal(t, "status", refusal.Fields["status"], "refused")
}

func TestTheSummarySaysWhoAskedAndWhetherThePrefixChanged(t *testing.T) {
	t.Parallel()
	up := NewUpstream(t)
	gw, stranger := Gateway(t, "upstream "+up.URL), Gateway(t, "upstream "+up.URL)
	summaryOf := func(gw *Caddy, user string, body M) M {
		id := gw.As(user).Create(t, body).ID
		return gw.AwaitLog(t, func(entry LogEntry) bool { return entry.Fields["response_id"] == id }).Fields
	}
	request := func(instructions, tool, input string) M {
		return M{"instructions": instructions, "tools": []M{Function(tool)}, "input": input}
	}

	first := summaryOf(gw, FirstUser, request("Be brief.", "ls", "Hi"))
	gw.Restart(t)
	same := summaryOf(gw, SecondUser, request("Be brief.", "ls", "Something else"))
	Equal(t, "identities", []any{first["identity"], same["identity"]}, []any{FirstUser, SecondUser})
	Equal(t, "the hash of the same prefix", same["prefix_hash"], first["prefix_hash"])
	for change, summary := range map[string]M{
		"other instructions": summaryOf(gw, FirstUser, request("Be long.", "ls", "Hi")),
		"another tool":       summaryOf(gw, FirstUser, request("Be brief.", "cat", "Hi")),
		"another seal key":   summaryOf(stranger, FirstUser, request("Be brief.", "ls", "Hi")),
	} {
		if summary["prefix_hash"] == first["prefix_hash"] {
			t.Errorf("prefix_hash is the same with %s", change)
		}
	}

	for field := range first {
		if !strings.Contains("level ts logger msg", field) {
			Contains(t, "the manual", manual.Read("docs/observability.md").Text, "`"+field+"`")
		}
	}
}
