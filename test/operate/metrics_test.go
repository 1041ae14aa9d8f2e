package operate

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/coder/websocket"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/operate/manual"
)

const metricPrefix = "caddy_responses_gateway_"

// metrics holds our series, as "name{labels}" less the prefix.
type metrics map[string]float64

func scrape(t *testing.T, gw *Caddy) metrics {
	t.Helper()
	found := metrics{}
	for line := range strings.Lines(gw.Admin(t, http.MethodGet, "/metrics", "")) {
		if line, ours := strings.CutPrefix(strings.TrimSpace(line), metricPrefix); ours {
			end := strings.LastIndexByte(line, ' ')
			value, err := strconv.ParseFloat(line[end+1:], 64)
			must(t, err)
			found[line[:end]] = value
		}
	}
	return found
}

// sum adds up the series of a metric that have all these name=value labels.
func (m metrics) sum(name string, labels ...string) (total float64) {
	for series, value := range m {
		lacks := func(label string) bool { return !strings.Contains(series, strings.Replace(label, "=", `="`, 1)+`"`) }
		if strings.HasPrefix(series, name+"{") && !slices.ContainsFunc(labels, lacks) {
			total += value
		}
	}
	return total
}

// want takes sums by "name label=value ...".
func (m metrics) want(t *testing.T, sums map[string]float64) {
	t.Helper()
	for query, want := range sums {
		words := strings.Fields(query)
		Equal(t, query, m.sum(words[0], words[1:]...), want)
	}
}

func usage(prompt, cached, completion, reasoning int) M {
	tokens := Tokens(prompt, completion)
	tokens["prompt_tokens_details"] = M{"cached_tokens": cached}
	tokens["completion_tokens_details"] = M{"reasoning_tokens": reasoning}
	return tokens
}

// busyGateway has served one of everything that is counted.
func busyGateway(t *testing.T) (gw *Caddy, site string) {
	up, search := NewUpstream(t), NewSearXNG(t)
	site = Site(fmt.Sprintf("name gw\nupstream u %s {\napi_key sk-one sk-two\n}\nmodel %s\nweb_search searxng %s", up.URL, Model, search.URL))
	gw = Start(t, site)

	limited := Failure(http.StatusTooManyRequests, "Slow down.")
	limited.Header = http.Header{"Retry-After": {"3000"}}
	searches := Reply{Calls: []Call{{Name: "web_search", Arguments: `{"query":"tides"}`}, {Name: "web_search"}}, Usage: usage(100, 10, 7, 2)}
	up.Queue(limited, searches, Reply{Text: "High at noon.", Usage: usage(300, 100, 20, 4)})
	gw.Stream(t, searching)

	up.Queue(Reply{Text: "Cut", Finish: "length", Usage: Tokens(1000, 1)})
	gw.Create(t, `{"model":"unconfigured","input":[{"type":"reasoning","summary":[],"encrypted_content":"Zm9yZWlnbg"},{"role":"user","content":"Hi"}]}`)

	up.Queue(Failure(http.StatusInternalServerError, "Oops."))
	gw.Send(t, false, hello).WantError(t, http.StatusBadGateway, "upstream_error", "")
	gw.Send(t, false, `{"input":"Hi","previous_response_id":"resp_gone"}`).WantError(t, http.StatusNotFound, "response_not_found", "")
	return gw, site
}

func TestMetricsCountWhatHappened(t *testing.T) {
	t.Parallel()
	gw, _ := busyGateway(t)
	got := scrape(t, gw)
	got.want(t, map[string]float64{
		"responses_total gateway=gw":                                   4,
		"responses_total model=test-model upstream=u status=completed": 1,
		"responses_total model=other upstream=u status=incomplete":     1,
		"responses_total upstream=u status=failed code=upstream_error": 1,
		"responses_total status=refused code=response_not_found":       1,
		"tokens_total model=test-model kind=input":                     300,
		"tokens_total model=test-model kind=cached":                    100,
		"tokens_total model=test-model kind=output":                    27,
		"tokens_total model=test-model kind=reasoning":                 6,
		"tokens_total model=test-model kind=billed_input":              400,
		"tokens_total model=test-model kind=billed_cached":             110,
		"tokens_total model=other kind=billed_input":                   1000,
		"web_searches_total status=completed":                          1,
		"web_searches_total status=failed":                             1,
		"first_token_seconds_count":                                    1,
		"first_token_seconds_count model=test-model upstream=u":        1,
		"failovers_total":          1,
		"unopened_reasoning_total": 1,
		"cooling_keys":             1,
		"open_streams":             0,
		"store_entries":            2,
		"store_misses_total":       1,
	})
	if got.sum("store_bytes") <= 0 || got.sum("first_token_seconds_sum") <= 0 {
		t.Errorf("want some bytes and some time: %v", got)
	}
}

func TestMetricsOutlastReloads(t *testing.T) {
	t.Parallel()
	gw, site := busyGateway(t)
	before := scrape(t, gw)
	gw.Reload(t, site)
	Equal(t, "metrics after a reload", scrape(t, gw), before)

	for name, bad := range map[string]string{
		"before the gateway": strings.Replace(site, Key(FirstUser), "{env.UNSET}", 1),
		"in the gateway":     strings.Replace(site, "sk-one", "{env.UNSET}", 1),
		"in a new gateway":   strings.NewReplacer("sk-one", "{env.UNSET}", "name gw", "name new").Replace(site),
		"after the gateway":  strings.TrimSuffix(site, "}\n") + "reverse_proxy 127.0.0.1 {\ntrusted_proxies nonsense\n}\n}\n",
	} {
		if gw.TryReload(t, bad) == nil {
			t.Fatalf("a reload with a fault %s worked", name)
		}
		Equal(t, "metrics after a reload that failed "+name, scrape(t, gw), before)
	}

	gw.Create(t, hello)
	scrape(t, gw).want(t, map[string]float64{"responses_total": 5, "store_entries": 3})
}

func TestOpenStreamsFollowsStreamsAcrossAReload(t *testing.T) {
	t.Parallel()
	up, gate := NewUpstream(t), make(chan struct{})
	up.Always(Reply{Text: "One two three.", Gate: gate, After: 1})
	gw := Gateway(t, "upstream "+up.URL)
	open := func(n float64) {
		t.Helper()
		Eventually(t, fmt.Sprint(n, " streams are open"), func() bool { return scrape(t, gw).sum("open_streams") == n })
	}
	old := gw.Open(t, hello)
	leaver := gw.Open(t, hello)
	socket, _, err := websocket.Dial(t.Context(), gw.URL+"/v1/responses", &websocket.DialOptions{HTTPHeader: gw.Header})
	must(t, err)
	defer socket.CloseNow() //nolint:errcheck // the test is over
	open(2)
	must(t, socket.Write(t.Context(), websocket.MessageText, JSON(M{"type": "response.create", "model": Model, "input": "Hi"})))
	open(3)
	gw.Reload(t, Site("upstream "+up.URL))
	open(3)
	leaver.Close()
	open(2)
	close(gate)
	old.Finish(t)
	open(0)
	scrape(t, gw).want(t, map[string]float64{"responses_total status=cancelled": 1, "responses_total status=completed": 2})
}

func TestNobodyCanMultiplyLabels(t *testing.T) {
	t.Parallel()
	up := NewUpstream(t)
	up.SetRules(Rules{Off: true})
	gw := Start(t, "http:// {\nresponses_gateway {\nidentity {header.X-User}\nupstream "+up.URL+"\nmodel configured\n}\n}")
	visit := func(word, configured string) []string {
		client := gw.With("X-User", word).With("X-Agent-Proxy-Session-Id", word).With("Host", word+".test").With("X-Request-Id", word)
		up.When(word, Reply{Status: http.StatusBadRequest, Body: string(JSON(M{"error": M{"code": word, "type": word, "message": word}}))})
		for _, stream := range []bool{false, true} {
			for _, body := range []M{
				{"model": word, "input": "Hi"},
				{"model": configured, "input": "Hi"},
				{"model": word, "input": word},
				{"model": word, "input": "Hi", "previous_response_id": word},
				{"model": word, "input": "Hi", "tools": []M{{"type": word}}},
				{"model": word, "input": []M{{"type": word}}},
			} {
				client.Send(t, stream, body)
			}
		}
		client.Do(t, http.MethodGet, "/v1/responses/"+word, nil)
		client.With("Content-Encoding", word).Send(t, false, hello)
		return slices.Sorted(maps.Keys(scrape(t, gw)))
	}
	first := visit("aardvark", "configured")
	Equal(t, "series after another client", visit("bandicoot", "CONFIGURED"), first)
	Contains(t, "the series", strings.Join(first, "\n"), `model="configured"`, `model="other"`, `status="refused"`, `status="failed"`)
	Lacks(t, "the series", strings.Join(first, "\n"), "aardvark")
}

func TestTwoGatewaysAreCountedApart(t *testing.T) {
	t.Parallel()
	up := NewUpstream(t)
	site := func(name string) string {
		return strings.Replace(Site("name "+name+"\nupstream "+up.URL), "http://", "http://"+name+".test", 1)
	}
	gw := Start(t, site("a")+site("b")+"http://metrics.test {\nmetrics\n}")
	for _, host := range []string{"a.test", "b.test", "b.test"} {
		gw.With("Host", host).Create(t, hello)
	}
	scrape(t, gw).want(t, map[string]float64{"responses_total gateway=a": 1, "responses_total gateway=b": 2, "store_entries gateway=b": 2})
	Contains(t, "the metrics directive's page", gw.Unchecked().With("Host", "metrics.test").Do(t, http.MethodGet, "/", nil).Body,
		metricPrefix+`store_entries{gateway="a"} 1`)
}

// dashboardQueries returns the PromQL of each panel.
func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal([]byte(manual.Read("docs/grafana.json").Text), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	return queries
}

func TestTheDashboardAndTheManualMatchTheMetrics(t *testing.T) {
	t.Parallel()
	gw, _ := busyGateway(t)
	got, queries := scrape(t, gw), dashboardQueries(t)
	selector := regexp.MustCompile(metricPrefix + `(\w+)\{([^}]*)\}`)
	matcher, grouping := regexp.MustCompile(`(\w+)="(\w+)"`), regexp.MustCompile(`by \(([^)]*)\)`)
	for _, query := range queries {
		selectors := selector.FindAllStringSubmatch(query, -1)
		if len(selectors) == 0 || len(selectors) != strings.Count(query, metricPrefix) {
			t.Errorf("cannot read the selectors in %s", query)
		}
		for _, found := range selectors {
			parts := matcher.FindAllString(found[2], -1)
			for _, by := range grouping.FindAllStringSubmatch(query, -1) {
				for label := range strings.SplitSeq(by[1], ", ") {
					parts = append(parts, label+`="`)
				}
			}
			if !got.has(found[1], parts) {
				t.Errorf("no series of %s has %q, for %s", found[1], parts, query)
			}
		}
	}
	for series := range got {
		name := regexp.MustCompile(`(_bucket|_sum|_count)?\{.*`).ReplaceAllString(series, "")
		Contains(t, "the dashboard", strings.Join(queries, "\n"), metricPrefix+name)
		Contains(t, "the manual", manual.Read("docs/observability.md").Text, "`"+name+"`")
	}
}

func (m metrics) has(name string, parts []string) bool {
	for series := range m {
		if strings.HasPrefix(series, name+"{") && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(series, part) }) {
			return true
		}
	}
	return false
}
