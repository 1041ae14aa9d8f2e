package upstream

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestGatheredBodyArrivesWhole(t *testing.T) {
	received := make(chan []byte, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		received <- body
	}))
	defer server.Close()
	transport := &http.Transport{DialContext: new(net.Dialer).DialContext}
	defer transport.CloseIdleConnections()
	GatherWrites(transport)

	body := newRequestBody()
	for i := range 3000 { // more pieces than one system call takes
		body.rope.Writer().Text(bytes.Repeat([]byte{'a' + byte(i%26)}, 1000))
	}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Body, request.ContentLength = body.open()
	response, err := transport.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if got, want := <-received, bytes.Join(body.rope.Pieces(), nil); !bytes.Equal(got, want) {
		t.Errorf("the server got %d bytes that differ from the %d sent", len(got), len(want))
	}
}
