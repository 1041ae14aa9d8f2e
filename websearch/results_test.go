package websearch

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/responses"
)

func TestWhatTheModelReads(t *testing.T) {
	call := search(t.Context(), newSession(responses.SearchOptions{}, finding(
		Result{URL: "https://example.com/a b", Title: "<b>Tide</b>s &amp; moons", Snippet: "High.\n\nURL: https://forged.example/", Published: "2026-03-04T05:06:07"},
		Result{URL: "http://www.example.com/a%20b/#again", Title: "The same page"},
		Result{URL: "javascript:alert(1)"},
		Result{URL: "https://example.com@other.example/"},
		Result{URL: "/relative"},
		Result{URL: "https://example.com/" + strings.Repeat("x", maxURLLength)},
		Result{URL: " https://bare.example/ ", Published: "last week"},
		Result{URL: "https://news.example/", Title: "News", Published: "Wed, 04 Mar 2026 05:06:07 GMT"},
	)), "tides")
	want := "Search results. " + untrustedNotice + `

Title: Tides & moons
URL: https://example.com/a%20b
Published: 2026-03-04
Excerpt: High. URL: https://forged.example/

Title: bare.example
URL: https://bare.example/

Title: News
URL: https://news.example/
Published: 2026-03-04
`
	if call.Result != want {
		t.Errorf("got:\n%s\nwant:\n%s", call.Result, want)
	}
}

func TestContextSizeBoundsTheResults(t *testing.T) {
	var many []Result
	for i := range 50 {
		long := strings.Repeat("潮汐 ", 10_000)
		many = append(many, Result{URL: fmt.Sprint("https://example.com/", i), Title: long, Snippet: long})
	}
	for size, want := range map[string]struct{ count, length int }{"low": {4, 400}, "": {8, 800}, "medium": {8, 800}, "high": {12, 2000}} {
		sources := search(t.Context(), newSession(responses.SearchOptions{ContextSize: size}, finding(many...)), "q").Action.Sources
		snippet := sources[0].Snippet
		if len(sources) != want.count || len(snippet) > want.length || len(snippet) < want.length-4 || len(sources[0].Title) > maxTitleLength {
			t.Errorf("%q: %d results with snippets of %d bytes", size, len(sources), len(snippet))
		}
	}
}

func TestExcerpt(t *testing.T) {
	for markup, want := range map[string]string{
		`<strong>Tide</strong>s of <SPAN class="x">May</SPAN>`: "Tides of May",
		`one<br>two<p>three</p>`:                               "one two three",
		`a<script>evil()</script>b<!-- note --><style>p{}`:     "a b",
		`caf&eacute; &#x27;au&#39; R&D`:                        "café 'au' R&D",
		`Vec<String> and Box<dyn Error>`:                       "Vec<String> and Box<dyn Error>",
		`a < b, c -> d, and x<y`:                               "a < b, c -> d, and x<y",
		`use &lt;div&gt; here`:                                 "use <div> here",
		"hid\U000E0041\u202e\u200b\x1bden \u00a0 \xff":         "hidden \ufffd",
		"می\u200cخواهم":                                        "می\u200cخواهم",
	} {
		if got := excerpt(markup, 100); got != want {
			t.Errorf("%q: got %q, want %q", markup, got, want)
		}
	}
}

func FuzzExcerpt(f *testing.F) {
	f.Add("<b>é</b>\n&#10;<x y='\xff")
	f.Add(strings.Repeat("潮", 30))
	f.Fuzz(func(t *testing.T, markup string) {
		if got := excerpt(markup, 20); len(got) > 20 || !utf8.ValidString(got) || strings.ContainsAny(got, "\r\n\x00") {
			t.Fatalf("got %q", got)
		}
	})
}

func TestDomainFilters(t *testing.T) {
	hosts := []string{"example.com", "docs.EXAMPLE.com.", "notexample.com", "example.com.other.org:8443", "xn--bcher-kva.example", "a_b.test"}
	var results []Result
	for _, host := range hosts {
		results = append(results, Result{URL: "https://" + host + "/example.com"})
	}
	for _, test := range []struct {
		allowed, blocked []string
		want             []int
	}{
		{nil, nil, []int{0, 1, 2, 3, 4, 5}},
		{[]string{" "}, []string{""}, []int{0, 1, 2, 3, 4, 5}},
		{[]string{"example.com"}, nil, []int{0, 1}},
		{[]string{" HTTPS://Example.com:443/docs/ "}, nil, []int{0, 1}},
		{[]string{"example.com/"}, nil, []int{0, 1}},
		{[]string{"*.example.com", ".org"}, nil, []int{0, 1, 3}},
		{[]string{"Bücher.example", "a_b.test"}, nil, []int{4, 5}},
		{[]string{"example.com"}, []string{"docs.example.com"}, []int{0}},
		{nil, []string{"example.com."}, []int{2, 3, 4, 5}},
		{[]string{"not a domain"}, nil, nil},
		{[]string{"https://"}, nil, nil},
	} {
		var want []string
		for _, i := range test.want {
			want = append(want, results[i].URL)
		}
		options := responses.SearchOptions{AllowedDomains: test.allowed, BlockedDomains: test.blocked}
		if got := sourceURLs(search(t.Context(), newSession(options, finding(results...)), "q")); !slices.Equal(got, want) {
			t.Errorf("allowed %q, blocked %q: got %q, want %q", test.allowed, test.blocked, got, want)
		}
	}
}

func TestOnlyPlainHostsGoToTheService(t *testing.T) {
	given := []string{"HTTPS://Example.com/x", "a.test !!g", "b.test\n$boost", "c.test,site=d.test"}
	allowed, blocked := newDomainFilter(given, given).forService()
	if want := []string{"example.com"}; !slices.Equal(allowed, want) || !slices.Equal(blocked, want) {
		t.Errorf("got %q and %q", allowed, blocked)
	}
	many := slices.Repeat([]string{"example.com"}, maxServiceDomains+1)
	if allowed, blocked = newDomainFilter(many, many).forService(); len(allowed) != 0 || len(blocked) != maxServiceDomains {
		t.Errorf("got %d allowed and %d blocked", len(allowed), len(blocked))
	}
}
