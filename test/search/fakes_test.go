package search_test

import (
	"encoding/json"
	"io"
	"net/http"
	"sync"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

const serviceKey = "search-key-0123456789"

// service describes a search API from its documentation. The pages are made up.
type service struct {
	name  string
	route string

	// keyHeader must be keyValue, or the service answers badKey.
	keyHeader, keyValue string
	badKey              reply

	// wantParams is the request for "tides" with everyOption.
	wantParams  string
	wantHeaders map[string]string

	// found has one page at https://tides.example/today, of which the model reads wantText.
	found, wantText string
	nothing         []string
	failures        []failure
}

type reply struct {
	status int
	body   string
}

// failure is a reply, with the code that the model gets and the operator's remedy.
type failure struct {
	reply
	wantCode, wantLog string
}

const everyOption = `{"type":"web_search","search_context_size":"high","external_web_access":false,
	"filters":{"allowed_domains":["tides.example","moon.example"],"blocked_domains":["ads.tides.example"]},
	"user_location":{"type":"approximate","country":"de","region":"Hamburg","city":"Altona","timezone":"Europe/Berlin"}}`

const (
	textWithDate = "Title: Tides today\nURL: https://tides.example/today\nPublished: 2026-03-04\nExcerpt: High water at noon.\n"
	textOnly     = "Title: Tides today\nURL: https://tides.example/today\nExcerpt: High water at noon.\n"
)

// Every error body says "verbatim", which must not reach the log.
var services = []service{
	{
		name: "searxng", route: "GET /search",
		keyHeader: "Authorization", keyValue: "Bearer " + serviceKey, badKey: reply{401, "verbatim"},
		wantParams: `{"format":"json","language":"de-DE","q":"tides site:tides.example OR site:moon.example"}`,
		found: `{"query":"tides","results":[{"url":"https://tides.example/today","title":"Tides&nbsp;today","engine":"one",
			"content":"High <span class=\"highlight\">water</span> at noon.","publishedDate":"2026-03-04T00:00:00","score":1.0}],
			"unresponsive_engines":[["two","timeout"]]}`,
		wantText: textWithDate,
		nothing:  []string{`{"query":"tides","results":[],"unresponsive_engines":[]}`},
		failures: []failure{
			{reply{403, "<h1>Forbidden</h1> verbatim"}, "unavailable", "add json to search.formats"},
			{reply{429, "Too Many Requests verbatim"}, "too_many_requests", "server.limiter"},
			{reply{400, `{"error":"verbatim"}`}, "invalid_tool_input", "refused the query"},
			{reply{200, `{"results":[],"unresponsive_engines":[["one","verbatim"]]}`}, "unavailable", "engines failed"},
		},
	},
	{
		name: "brave", route: "GET /res/v1/web/search",
		keyHeader: "X-Subscription-Token", keyValue: serviceKey,
		badKey: reply{422, `{"type":"ErrorResponse","error":{"status":422,"code":"SUBSCRIPTION_TOKEN_INVALID","detail":"verbatim"}}`},
		wantParams: `{"q":"tides","count":"12","country":"DE","result_filter":"web","text_decorations":"false",
			"goggles":"$discard\n$site=tides.example\n$site=moon.example\n$discard,site=ads.tides.example"}`,
		wantHeaders: map[string]string{"X-Loc-Country": "DE", "X-Loc-State-Name": "Hamburg", "X-Loc-City": "Altona", "X-Loc-Timezone": "Europe/Berlin"},
		found: `{"type":"search","query":{"original":"tides"},"web":{"type":"search","results":[{"title":"Tides today",
			"url":"https://tides.example/today","description":"High <strong>water</strong> at noon.","page_age":"2026-03-04T05:06:07",
			"profile":{"url":"https://tides.example/"}}]}}`,
		wantText: textWithDate,
		nothing:  []string{`{"type":"search","query":{"original":"tides"}}`},
		failures: []failure{
			{reply{429, `{"type":"ErrorResponse","error":{"status":429,"code":"QUOTA_LIMITED","detail":"verbatim"}}`}, "unavailable", "allowance is used up"},
			{reply{422, `{"type":"ErrorResponse","error":{"status":422,"code":"VALIDATION","detail":"verbatim"}}`}, "invalid_tool_input", "refused the query"},
		},
	},
	{
		name: "tavily", route: "POST /search",
		keyHeader: "Authorization", keyValue: "Bearer " + serviceKey, badKey: reply{401, `{"detail":{"error":"verbatim"}}`},
		wantParams: `{"query":"tides","max_results":12,"country":"germany",
			"include_domains":["tides.example","moon.example"],"exclude_domains":["ads.tides.example"]}`,
		wantHeaders: map[string]string{"X-Tavily-Access-Mode": ""},
		found: `{"query":"tides","answer":null,"results":[{"title":"Tides today","url":"https://tides.example/today",
			"content":"High water\nat noon.","score":0.9,"raw_content":null,"published_date":"Wed, 04 Mar 2026 05:06:07 GMT"}]}`,
		wantText: textWithDate,
		nothing:  []string{`{"query":"tides","results":[]}`},
		failures: []failure{
			{reply{400, `{"detail":{"error":"verbatim"}}`}, "invalid_tool_input", "refused the query"},
			{reply{429, `{"detail":{"error":"verbatim"}}`}, "too_many_requests", "rate limit"},
			{reply{432, `{"detail":{"error":"verbatim"}}`}, "unavailable", "allowance is used up"},
			{reply{433, `{"detail":{"error":"verbatim"}}`}, "unavailable", "allowance is used up"},
		},
	},
	{
		name: "exa", route: "POST /search",
		keyHeader: "X-Api-Key", keyValue: serviceKey, badKey: reply{401, `{"requestId":"r","error":"verbatim","tag":"INVALID_API_KEY"}`},
		wantParams: `{"query":"tides","numResults":12,"userLocation":"DE","contents":{"highlights":{"maxCharacters":2000},"maxAgeHours":-1},
			"includeDomains":["tides.example","moon.example"],"excludeDomains":["ads.tides.example"]}`,
		found: `{"requestId":"r","results":[{"id":"1","title":"Tides today","url":"https://tides.example/today","author":null,
			"publishedDate":"2026-03-04T05:06:07.000Z","highlights":["High water at noon.","Low at six."],"highlightScores":[0.9,0.1]}]}`,
		wantText: "Published: 2026-03-04\nExcerpt: High water at noon. … Low at six.\n",
		nothing:  []string{`{"requestId":"r","results":[]}`},
		failures: []failure{
			{reply{402, `{"requestId":"r","error":"verbatim","tag":"NO_MORE_CREDITS"}`}, "unavailable", "allowance is used up"},
			{reply{429, `{"error":"verbatim"}`}, "too_many_requests", "rate limit"},
		},
	},
	{
		name: "ollama", route: "POST /api/web_search",
		keyHeader: "Authorization", keyValue: "Bearer " + serviceKey, badKey: reply{401, `{"error":"verbatim"}`},
		wantParams: `{"query":"tides","max_results":10}`,
		found:      `{"results":[{"title":"Tides today","url":"https://tides.example/today","content":"High water\n\nat noon."}]}`,
		wantText:   textOnly,
		nothing:    []string{`{"results":[]}`, `{"results":null}`},
		failures:   []failure{{reply{429, `{"error":"verbatim"}`}, "too_many_requests", "rate limit"}},
	},
	{
		name: "cline", route: "POST /api/v1/search/websearch",
		keyHeader: "Authorization", keyValue: "Bearer " + serviceKey, badKey: reply{401, `{"error":"verbatim"}`},
		wantParams: `{"query":"tides","allowed_domains":["tides.example","moon.example"]}`,
		found:      `{"success":true,"data":{"results":[{"title":"Tides today","url":"https://tides.example/today"}]}}`,
		wantText:   "Title: Tides today\nURL: https://tides.example/today\n",
		nothing:    []string{`{"data":{"results":[]}}`, `{"data":{}}`},
		failures: []failure{
			{reply{413, "verbatim"}, "invalid_tool_input", "refused the query"},
			{reply{200, `{"success":false,"error":"verbatim"}`}, "unavailable", "not this service's JSON"},
		},
	},
}

func serviceNamed(name string) service {
	for _, s := range services {
		if s.name == name {
			return s
		}
	}
	panic("no service is named " + name)
}

// fake plays a service on loopback.
type fake struct {
	service
	url string

	mu       sync.Mutex
	queue    []reply
	requests []request
}

// request has the parameters of a search as JSON, from its body or its URL.
type request struct {
	header http.Header
	params json.RawMessage
}

func (s service) start(t *testing.T) *fake {
	f, mux := &fake{service: s}, http.NewServeMux()
	mux.Handle(s.route, f)
	f.url = harness.Serve(t, mux)
	return f
}

// config is the fake's line in a Caddyfile.
func (f *fake) config(key string) string {
	return "web_search " + f.name + " " + f.url + " {\napi_key " + key + "\n}"
}

// next sets the replies to the coming searches. After them, the fake finds its page.
func (f *fake) next(replies ...reply) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.queue = replies
}

func (f *fake) received() []request {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.requests
}

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	params, _ := io.ReadAll(r.Body)
	if r.Method == http.MethodGet {
		values := harness.M{}
		for name := range r.URL.Query() {
			values[name] = r.FormValue(name)
		}
		params = harness.JSON(values)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.requests = append(f.requests, request{r.Header, params})
	answer := reply{http.StatusOK, f.found}
	switch {
	case r.Header.Get(f.keyHeader) != f.keyValue:
		answer = f.badKey
	case r.Method == http.MethodPost && r.Header.Get("Content-Type") != "application/json":
		answer = reply{http.StatusUnsupportedMediaType, ""}
	case len(f.queue) > 0:
		answer, f.queue = f.queue[0], f.queue[1:]
	}
	if answer.status == http.StatusFound {
		w.Header().Set("Location", answer.body)
	}
	w.WriteHeader(answer.status)
	_, _ = io.WriteString(w, answer.body)
}
