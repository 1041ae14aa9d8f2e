package websearch

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/responses"
)

func citingSession() *Session {
	session := newSession(responses.SearchOptions{})
	session.Remember([]responses.Source{
		{URL: "https://a.test/", Title: "A"},
		{URL: "https://b.test/Tide_(sea)?x=1%2C2", Title: "B"},
		{URL: "https://c.test/caf%C3%A9"},
	})
	return session
}

// Each text marks the citations that it should get with « and ».
var markedTexts = []string{
	"«[a](https://a.test/)»",
	"Café 潮 🌊 («[a.test](https://a.test/)»), and again «[é](https://a.test/)».",
	"«[[1]](https://a.test/)»«[2](https://a.test/)»",
	"«[b](https://b.test/Tide_(sea)?x=1%2C2)» «[b](https://b.test/Tide_%28sea%29?x=1,2)»",
	`«[b\]](https://b.test/Tide_\(sea\)?x=1,2)»`,
	"«[c](https://c.test/café)» «[a](HTTP://WWW.A.test:80#part)»",
	`«[a]( <https://a.test/> )» «[a](https://a.test/ "A \"title\" (here)")»`,
	"«[`code]`](https://a.test/)»",
	"«[](https://a.test/)»",
	"list[0](x «[a](https://a.test/)» and [ «[a](https://a.test/)»",
	"[never closed](https://a.test/ «[a](https://a.test/)»",
	"[x](https://other.test/) [x](https://a.test/other) [x](https://a.test/?q) [x](https://a.test:8443/)",
	"[x](https://a.test@other.test/) [x](https://a.test.other.test/) [x](ftp://a.test/) [x](a.test)",
	"https://a.test/ [x] (https://a.test/) x](https://a.test/) [x](https://a.test/",
	`![image](https://a.test/) \[x](https://a.test/) \\«[a](https://a.test/)» \!«[a](https://a.test/)»`,
	"`[x](https://a.test/)` `` ` [x](https://a.test/)`` `\\` «[a](https://a.test/)»",
	"```md\n[x](https://a.test/) ``` [x](https://a.test/)\n```\n«[a](https://a.test/)»",
	"1. ````\r\n   ```\r\n   [x](https://a.test/)\r\n   ````\r\n«[a](https://a.test/)»",
	"A stray ` or ``` tick.\n«[a](https://a.test/)»",
}

func unmark(marked string) (text string, spans [][2]int) {
	var plain []rune
	for _, char := range marked {
		switch char {
		case '«':
			spans = append(spans, [2]int{len(plain)})
		case '»':
			spans[len(spans)-1][1] = len(plain)
		default:
			plain = append(plain, char)
		}
	}
	return string(plain), spans
}

func TestCitationsSpanTheirLinks(t *testing.T) {
	for _, marked := range markedTexts {
		text, want := unmark(marked)
		var got [][2]int
		for _, citation := range citingSession().NewCiter().Scan([]byte(text)) {
			got = append(got, [2]int{citation.Start, citation.End})
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q: got %v, want %v", marked, got, want)
		}
	}
}

func TestCitationHasTheSourcesOwnURLAndBestTitle(t *testing.T) {
	session := citingSession()
	session.Remember([]responses.Source{{URL: "https://a.test/"}})
	got := session.NewCiter().Scan([]byte("[x](http://a.test)[y](https://c.test/café)"))
	want := []responses.Citation{
		{URL: "https://a.test/", Title: "A", Start: 0, End: 18},
		{URL: "https://c.test/caf%C3%A9", Title: "c.test", Start: 18, End: 42},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestUsersLinkIsNoSourceUntilItIsOpened(t *testing.T) {
	session := newSession(responses.SearchOptions{})
	session.begin(responses.ActionOpenPage, "https://a.test/")
	session.AllowLinksIn("https://a.test/")
	citer := session.NewCiter()
	if got := citer.Scan([]byte("[a](https://a.test/)")); citer != nil || got != nil {
		t.Errorf("got %+v from %+v", got, citer)
	}
}

// FuzzCiter checks that a citation arrives with the piece that ends its link,
// wherever the text is cut, and that it spans a link.
func FuzzCiter(f *testing.F) {
	for i, marked := range markedTexts {
		text, _ := unmark(marked)
		f.Add(text, uint64(i))
	}
	session := citingSession()
	f.Fuzz(func(t *testing.T, text string, seed uint64) {
		text = strings.ToValidUTF8(text, "?")
		random := rand.New(rand.NewPCG(seed, 0))
		citer, chars := session.NewCiter(), []rune(text)
		var got []responses.Citation
		for end := 0; end < len(text); {
			start := end
			end = min(len(text), start+1+random.IntN(6))
			for _, citation := range citer.Scan([]byte(text[start:end])) {
				got = append(got, citation)
				link := string(chars[citation.Start:citation.End])
				if !strings.HasPrefix(link, "[") || !strings.HasSuffix(link, ")") || !strings.Contains(link, "](") {
					t.Fatalf("%+v spans %q", citation, link)
				}
				if last := len(string(chars[:citation.End])); last <= start || last > end {
					t.Fatalf("%+v came with bytes %d to %d", citation, start, end)
				}
			}
		}
		if want := session.NewCiter().Scan([]byte(text)); !slices.Equal(got, want) {
			t.Fatalf("in pieces: %+v\nwhole: %+v", got, want)
		}
		if citer.offset != utf8.RuneCountInString(text) {
			t.Fatalf("counted %d characters", citer.offset)
		}
	})
}

func BenchmarkCiter(b *testing.B) {
	for name, unit := range map[string]string{
		"prose":    strings.Repeat("The tide turns at noon. ", 10) + "[a](https://a.test/)\n",
		"brackets": "[",
		"unclosed": "[a](https://a.test/",
	} {
		text := []byte(strings.Repeat(unit, 1<<20/len(unit)))
		session := citingSession()
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				session.NewCiter().Scan(text)
			}
		})
	}
}
