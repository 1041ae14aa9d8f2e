package main

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// workload is one row of the benchmark.
type workload struct {
	name, about string
	clients     int
	request     func() request
	// reply is what the upstream answers.
	reply reply
	// expect is text that the gateway's answer must hold, besides the last token.
	expect string

	// config holds further lines for the responses_gateway block, in which
	// $UPSTREAM and $REDIS stand for those servers' URLs.
	config string
	// encoding compresses the request to the gateway.
	encoding string
	// secure puts TLS and HTTP/2 on both sides.
	secure bool

	// prepare completes the request with a gateway's help, before any run.
	prepare func(ctx context.Context, c *client, r *request) error
	// session is what each client repeats. By default it sends request once.
	session func(ctx context.Context, c *client, r request) error
	// baseline, if set, takes the place of request for reverse_proxy.
	baseline func() request

	// cpuTarget and memoryTarget are multiples of reverse_proxy. Zero is none.
	cpuTarget, memoryTarget float64
	// against names a row whose gateway CPU this one's is set beside.
	against string
	// latency reports the time added to the first token, and memory per stream.
	latency bool
}

var mainSet = []workload{
	{
		name: "small", about: "one line in, 20 tokens out, no stream", clients: 16,
		request: oneLine(false), reply: reply{tokens: 20}, cpuTarget: 1.0,
	},
	{
		name: "stream", about: "500 tokens as fast as they come", clients: 16,
		request: oneLine(true), reply: reply{tokens: 500}, cpuTarget: 0.9,
	},
	{
		name: "agent", about: "250 KB with 16 tools and 60 tool turns, 100 tokens streamed", clients: 8,
		request: agentTurn(60), reply: reply{tokens: 100}, cpuTarget: 1.5,
	},
	{
		name: "huge", about: "2.3 MB with 600 tool turns, 100 tokens streamed", clients: 2,
		request: agentTurn(600), reply: reply{tokens: 100}, cpuTarget: 2.8,
	},
	{
		name: "paced", about: "85 KB requests, 100 tokens at 25 a second", clients: 300,
		request: agentTurn(16), reply: reply{tokens: 100, pace: time.Second / 25}, cpuTarget: 1.2, memoryTarget: 1.5,
	},
	{
		name: "chain", about: "100 stored turns of 3 KB, against the proxy's agent figure", clients: 8,
		request: storedTurn, reply: reply{tokens: 100}, session: chain(100), baseline: agentTurn(60), cpuTarget: 0.7,
	},
}

const searchConfig = "web_search searxng $UPSTREAM"

// scaled gives the rows that also run at ten times their usual size, which is x = 1.
func scaled(x int) []workload {
	agent, answer := agentTurn(60*x), reply{tokens: 100}
	return []workload{
		{
			name: "arguments", about: fmt.Sprint(500*x, " tokens of a function's arguments"), clients: 8,
			request: offering(tools(1)...), reply: reply{tokens: 500 * x, call: "tool_0"}, expect: "function_call_arguments.delta",
		},
		{
			name: "custom", about: fmt.Sprint(500*x, " tokens of a custom tool's input"), clients: 8,
			request: offering(tool{Type: "custom", Name: "edit"}), reply: reply{tokens: 500 * x, call: "edit"}, expect: "custom_tool_call_input.delta",
		},
		{
			name: "reasoning", about: fmt.Sprint(500*x, " tokens of reasoning, shown and sealed"), clients: 8,
			request: thinking, reply: reply{thoughts: 500 * x, tokens: 20}, expect: "reasoning_summary_text.delta",
		},
		{
			name: "sealed", about: fmt.Sprint(60*x, " tool turns, each with 200 tokens of sealed reasoning"), clients: 4,
			request: agent, reply: reply{thoughts: 200, tokens: 100}, prepare: sealEachTurn,
		},
		{
			name: "citations", about: fmt.Sprintf("a search round, then %d tokens with %d citations", 500*x, 20*x), clients: 8, config: searchConfig,
			request: offering(webSearch), reply: reply{searches: []time.Duration{0}, tokens: 500 * x, citeEvery: 25}, expect: "url_citation",
		},
		{name: "tools", about: fmt.Sprint(500*x, " tools"), clients: 4, request: offering(tools(500 * x)...), reply: answer},
		{name: "image", about: fmt.Sprintf("an image of %d MB", 2*x), clients: 2, request: image(2_000_000 * x), reply: answer},
		{name: "gzip", about: fmt.Sprint(60*x, " tool turns in gzip"), clients: 4, request: agent, reply: answer, encoding: "gzip"},
		{name: "zstd", about: fmt.Sprint(60*x, " tool turns in zstd"), clients: 4, request: agent, reply: answer, encoding: "zstd"},
		{name: "tls", about: fmt.Sprint(60*x, " tool turns over TLS and HTTP/2"), clients: 4, request: agent, reply: answer, secure: true},
		{
			name: "websocket", about: fmt.Sprint(60*x, " tool turns, sent once for 50 turns on a socket"), clients: 8,
			request: agent, reply: answer, session: socketTurns(50), against: "agent",
		},
		{
			name: "background", about: fmt.Sprint(500*x, " tokens streamed from a background run"), clients: 8,
			request: inBackground, reply: reply{tokens: 500 * x},
		},
	}
}

var singles = []workload{
	{
		name: "search-none", about: "web search offered and not used", clients: 8, config: searchConfig,
		request: offering(webSearch), reply: reply{tokens: 20},
	},
	{
		name: "search-round", about: "one round with a search", clients: 8, config: searchConfig, against: "search-none",
		request: offering(webSearch), reply: reply{searches: []time.Duration{0}, tokens: 20}, expect: "https://example.com/0",
	},
	{
		name: "search-wait", about: "three searches in one round, of 100, 200 and 300 ms", clients: 1, config: searchConfig, latency: true,
		request: offering(webSearch), expect: "https://example.com/0",
		reply: reply{searches: []time.Duration{100 * time.Millisecond, 200 * time.Millisecond, 300 * time.Millisecond}, tokens: 20},
	},
	{
		name: "open", about: "85 KB requests held open, 10 tokens at one a second", clients: 5000, latency: true,
		request: agentTurn(16), reply: reply{tokens: 10, pace: time.Second},
	},
}

// stores are roomy, so that the turns being timed do not evict the one they continue.
var stores = [][2]string{
	{"memory", "store memory {\nmax_entries 1000000\nmax_size 2GiB\n}"},
	{"disk", "store disk responses"},
	{"redis", "store redis $REDIS {\nttl 1h\n}\nseal_key a-key-that-serves-only-this-benchmark"},
}

func wideSet() (rows []workload) {
	larger := scaled(10)
	for i, usual := range scaled(1) {
		larger[i].name, larger[i].against = usual.name+"-x10", usual.name
		rows = append(rows, usual, larger[i])
	}
	for _, store := range stores {
		var shorter string
		for _, turn := range []int{10, 100, 1000} {
			name := fmt.Sprint(store[0], "-", turn)
			rows = append(rows, workload{
				name: name, about: fmt.Sprintf("turn %d of a stored chain, 3 KB each", turn), clients: 4, config: store[1],
				request: storedTurn, reply: reply{tokens: 100}, prepare: storeTurns(turn - 1), against: shorter,
			})
			shorter = name
		}
	}
	return append(rows, singles...)
}

// selectWorkloads returns the rows that the patterns name, and any that those
// are set beside.
func selectWorkloads(patterns string) ([]workload, error) {
	all, wanted := slices.Concat(mainSet, wideSet()), map[string]bool{}
	for pattern := range strings.SplitSeq(patterns, ",") {
		found := false
		for i, w := range all {
			set := "wide"
			if i < len(mainSet) {
				set = "main"
			}
			if matched, _ := path.Match(strings.TrimSpace(pattern), w.name); matched || pattern == set {
				found, wanted[w.name], wanted[w.against] = true, true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("no workload matches %q", pattern)
		}
	}
	return slices.DeleteFunc(all, func(w workload) bool { return !wanted[w.name] }), nil
}
