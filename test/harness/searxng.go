package harness

import (
	"net/http"
	"net/url"
	"sync"
	"testing"
)

// SearXNG is a fake search service. Unless told otherwise it gives each query
// one hit, at https://example.com/ followed by the query.
type SearXNG struct {
	URL string

	searches journal[url.Values]
	mu       sync.Mutex
	handler  func(*http.Request) (status int, hits []Hit)
}

// Hit is a search result.
type Hit struct {
	Title   string `json:"title"`
	URL     string `json:"url"`
	Content string `json:"content"`
}

// NewSearXNG starts a search service that lasts as long as the test.
func NewSearXNG(t testing.TB) *SearXNG {
	s := &SearXNG{handler: func(r *http.Request) (int, []Hit) {
		query := r.FormValue("q")
		return http.StatusOK, []Hit{{Title: "About " + query, URL: "https://example.com/" + url.PathEscape(query), Content: "Facts on " + query}}
	}}
	mux := http.NewServeMux()
	mux.HandleFunc("/search", s.search)
	s.URL = Serve(t, mux)
	return s
}

// Handle answers each search, whose query is r.FormValue("q"). It may run
// concurrently, and may block until the request's context ends.
func (s *SearXNG) Handle(handler func(r *http.Request) (status int, hits []Hit)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = handler
}

// Always gives every search the same hits.
func (s *SearXNG) Always(hits ...Hit) {
	s.Handle(func(*http.Request) (int, []Hit) { return http.StatusOK, hits })
}

// Queries lists the queries so far.
func (s *SearXNG) Queries() (queries []string) {
	for _, form := range s.searches.all() {
		queries = append(queries, form.Get("q"))
	}
	return queries
}

// Await waits for the nth search, counting from 1, and returns its parameters.
func (s *SearXNG) Await(t testing.TB, n int) url.Values {
	t.Helper()
	return s.searches.await(t, "a search", func(i int, _ url.Values) bool { return i+1 == n })
}

func (s *SearXNG) search(w http.ResponseWriter, r *http.Request) {
	if r.FormValue("format") != "json" || r.FormValue("q") == "" {
		http.Error(w, "want q and format=json", http.StatusBadRequest)
		return
	}
	s.searches.add(r.Form)
	s.mu.Lock()
	handler := s.handler
	s.mu.Unlock()
	status, hits := handler(r)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(JSON(M{"query": r.FormValue("q"), "results": append([]Hit{}, hits...), "unresponsive_engines": []string{}}))
}
