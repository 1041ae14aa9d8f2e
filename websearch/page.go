package websearch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"mime"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"code.dny.dev/ssrf"
	readability "codeberg.org/readeck/go-readability/v2"
	"golang.org/x/net/html"
	"golang.org/x/net/html/charset"
)

const (
	pageTimeout     = 15 * time.Second
	maxPageSize     = 2 << 20 // after decompression; the rest is not read
	maxPageElements = 50_000
	maxRedirects    = 5
)

// publicOnly refuses every address in IANA's special-purpose registries, and
// every port but 80 and 443.
var publicOnly = ssrf.New().Safe

var publicPages = newPageReader(publicOnly)

// pageReader fetches pages from the open web.
type pageReader struct{ transport *http.Transport }

// newPageReader calls guard with the resolved address of every connection, so
// neither a redirect nor a DNS answer gets around it. It uses no proxy, which
// would hide that address.
func newPageReader(guard func(network, address string, conn syscall.RawConn) error) *pageReader {
	return &pageReader{transport: &http.Transport{
		DialContext:            (&net.Dialer{Control: guard, Timeout: pageTimeout}).DialContext,
		TLSHandshakeTimeout:    pageTimeout,
		ForceAttemptHTTP2:      true,
		DisableKeepAlives:      true,
		MaxResponseHeaderBytes: 256 << 10,
	}}
}

// page is a Result with its main text.
type page struct {
	Result
	text string
}

// pageError is worded for the model.
type pageError string

func (e pageError) Error() string { return string(e) }

const (
	errFiltered   pageError = toldFiltered
	errRedirects  pageError = "url_not_accessible: the page redirects too many times."
	errNotText    pageError = "unsupported_content_type: only HTML and text can be read."
	errUnreadable pageError = "url_not_accessible: no text could be taken from the page. It may need JavaScript."
)

// explainPageError says nothing of the network, which is the operator's own.
func explainPageError(err error) string {
	if told, ok := errors.AsType[pageError](err); ok {
		return string(told)
	}
	return "url_not_accessible: the page did not answer, or is not on the public web."
}

func (r *pageReader) read(ctx context.Context, link string, filter domainFilter) (page, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	response, err := r.get(ctx, link, filter)
	if err != nil {
		return page{}, err
	}
	defer response.Body.Close()
	body, isHTML, err := readText(response)
	if err != nil {
		return page{}, err
	}

	found := page{text: body}
	if isHTML {
		if found, err = mainText(body, response.Request.URL); err != nil {
			return page{}, errUnreadable
		}
	}
	if strings.TrimSpace(found.text) == "" {
		return page{}, errUnreadable
	}
	// The model gets the URL that it asked for, whatever the redirects were.
	found.URL = link
	found.Title = cmp.Or(found.Title, response.Request.URL.Hostname())
	return found, nil
}

func (r *pageReader) get(ctx context.Context, link string, filter domainFilter) (*http.Response, error) {
	check := func(request *http.Request, earlier []*http.Request) error {
		switch {
		case len(earlier) > maxRedirects:
			return errRedirects
		case !filter.admits(request.URL):
			return errFiltered
		}
		request.Header.Del("Referer") // The user's URL may hold a token.
		return nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, link, nil)
	if err != nil {
		return nil, err
	}
	if err := check(request, nil); err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", userAgent)
	request.Header.Set("Accept", "text/html, application/xhtml+xml, text/*;q=0.9, */*;q=0.1")
	client := http.Client{Transport: r.transport, CheckRedirect: check}
	return client.Do(request)
}

// readText returns the start of a body in UTF-8.
func readText(response *http.Response) (text string, isHTML bool, err error) {
	if response.StatusCode/100 != 2 {
		return "", false, pageError(fmt.Sprintf("url_not_accessible: the site answered with HTTP status %d.", response.StatusCode))
	}
	contentType := cmp.Or(response.Header.Get("Content-Type"), "text/html")
	mediaType, _, _ := mime.ParseMediaType(contentType)
	if !strings.HasPrefix(mediaType, "text/") && !strings.HasSuffix(mediaType, "json") && !strings.HasSuffix(mediaType, "xml") {
		return "", false, errNotText
	}
	if text, err = readAtMost(response, maxPageSize+1); err != nil {
		return "", false, err
	}
	// HTML's default is Windows-1252, but most pages that name no encoding are UTF-8.
	if text = cut(text, maxPageSize); !utf8.ValidString(text) {
		encoding, _, _ := charset.DetermineEncoding([]byte(text), contentType)
		text, err = encoding.NewDecoder().String(text)
	}
	return text, strings.Contains(mediaType, "html"), err
}

func mainText(markup string, address *url.URL) (page, error) {
	document, err := html.Parse(strings.NewReader(markup))
	if err != nil {
		return page{}, err
	}
	parser := readability.NewParser()
	parser.MaxElemsToParse = maxPageElements
	article, err := parser.ParseAndMutate(document, address)
	if err != nil {
		return page{}, err
	}
	var text strings.Builder
	if err := article.RenderText(&text); err != nil {
		return page{}, err
	}
	found := page{text: text.String()}
	found.Title = excerpt(article.Title(), maxTitleLength)
	if published, err := article.PublishedTime(); err == nil {
		found.Published = published.Format(time.DateOnly)
	}
	return found, nil
}
