package operate

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

// collector is an OTLP receiver.
type collector struct {
	mu    sync.Mutex
	spans []*otlp.Span
	raw   strings.Builder
}

// tracedGateway starts a gateway behind Caddy's tracing directive.
func tracedGateway(t *testing.T, body string) (*Caddy, *collector) {
	c := new(collector)
	url := Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var traces otlp.TracesData // which is an export request on the wire
		if err := proto.Unmarshal(body, &traces); err != nil {
			t.Error(err)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.raw.Write(body)
		for _, resource := range traces.GetResourceSpans() {
			for _, scope := range resource.GetScopeSpans() {
				c.spans = append(c.spans, scope.GetSpans()...)
			}
		}
	}))
	site := strings.Replace(Site(body), "{\n", "{\ntracing\n", 1)
	return Start(t, site, Env("OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf", "OTEL_EXPORTER_OTLP_ENDPOINT="+url)), c
}

// collect stops Caddy, which flushes its spans, and returns them in the order that they began.
func (c *collector) collect(t *testing.T, gw *Caddy, count int) []*otlp.Span {
	t.Helper()
	gw.Stop(t)
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.spans) != count {
		t.Fatalf("want %d spans, got %v", count, c.spans)
	}
	slices.SortFunc(c.spans, func(a, b *otlp.Span) int { return cmp.Compare(a.GetStartTimeUnixNano(), b.GetStartTimeUnixNano()) })
	return c.spans
}

// describe gives a span's name, status and attributes.
func describe(span *otlp.Span) map[string]string {
	facts := map[string]string{"name": span.GetName()}
	if span.GetStatus().GetCode() == otlp.Status_STATUS_CODE_ERROR {
		facts["status"] = "error"
	}
	for _, pair := range span.GetAttributes() {
		facts[strings.TrimPrefix(pair.GetKey(), "responses_gateway.")] = cmp.Or(pair.GetValue().GetStringValue(), strconv.FormatInt(pair.GetValue().GetIntValue(), 10))
	}
	return facts
}

func TestEachRoundAndSearchHasASpan(t *testing.T) {
	t.Parallel()
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	up, search := NewUpstream(t), NewSearXNG(t)
	gw, spans := tracedGateway(t, fmt.Sprintf("upstream u %s {\napi_key sk-private-1 sk-private-2\n}\nweb_search searxng %s", up.URL, search.URL))
	up.Queue(Failure(http.StatusUnauthorized, "private refusal"), searchFor("private query"), Reply{Text: "private answer", Usage: Tokens(70, 9)})
	got := gw.With("Traceparent", "00-"+traceID+"-b7ad6b7169203331-01").Stream(t, `{"input":"private prompt","tools":[{"type":"web_search"}]}`)

	all := spans.collect(t, gw, 4)
	request, ours := all[0], all[1:]
	for i, want := range []map[string]string{
		{"name": "responses_gateway.round", "upstream": "u", "failovers": "1", "gen_ai.request.model": Model, "gen_ai.usage.input_tokens": "10", "gen_ai.usage.output_tokens": "5"},
		{"name": "responses_gateway.search", "action": "search", "sources": "1"},
		{"name": "responses_gateway.round", "upstream": "u", "failovers": "0", "gen_ai.request.model": Model, "gen_ai.usage.input_tokens": "70", "gen_ai.usage.output_tokens": "9"},
	} {
		want["request_id"], want["gen_ai.response.id"] = got.Header.Get("X-Request-Id"), got.ID
		Equal(t, "span", describe(ours[i]), want)
		Equal(t, "its trace", hex.EncodeToString(ours[i].GetTraceId()), traceID)
		Equal(t, "its parent", ours[i].GetParentSpanId(), request.GetSpanId())
	}
	Equal(t, "the upstream's parent", up.Last(t).Header.Get("Traceparent"), fmt.Sprintf("00-%s-%x-01", traceID, ours[2].GetSpanId()))
	Lacks(t, "the traces", spans.raw.String(), "private", Key(FirstUser))
}

func TestSpansShowFailures(t *testing.T) {
	t.Parallel()
	up := NewUpstream(t)
	gw, spans := tracedGateway(t, "upstream "+up.URL+"\nweb_search searxng "+deadURL(t))
	up.Queue(searchFor("tides"), Failure(http.StatusInternalServerError, "private trouble"))
	gw.Send(t, false, searching)

	var outcomes []string
	for _, span := range spans.collect(t, gw, 4)[1:] {
		outcomes = append(outcomes, strings.TrimSpace(describe(span)["status"]+" "+describe(span)["error.type"]))
	}
	Equal(t, "outcomes", outcomes, []string{"", "error", "error upstream_error"})
	Lacks(t, "the traces", spans.raw.String(), "private")
}

func TestABackgroundResponseIsTracedToItsEnd(t *testing.T) {
	t.Parallel()
	up, search, gate := NewUpstream(t), NewSearXNG(t), make(chan struct{})
	gw, spans := tracedGateway(t, "upstream "+up.URL+"\nweb_search searxng "+search.URL)
	held := searchFor("tides")
	held.Gate = gate
	up.Queue(held)
	gw.Unchecked().Create(t, `{"input":"Hi","background":true,"tools":[{"type":"web_search"}]}`)
	close(gate)
	gw.Summaries(t, 1)
	all := spans.collect(t, gw, 4)
	Equal(t, "the last round's parent", all[3].GetParentSpanId(), all[0].GetSpanId())
}

func TestNoTraceGoesUpstreamUnlessTracingIsOn(t *testing.T) {
	t.Parallel()
	up := NewUpstream(t)
	Gateway(t, "upstream "+up.URL).With("Traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01").Create(t, hello)
	Equal(t, "traceparent", up.Last(t).Header.Get("Traceparent"), "")
}
