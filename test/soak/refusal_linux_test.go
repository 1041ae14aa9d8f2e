package soak

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

const textOpening = `{"model":"m","store":false,"input":"`

// textBody is a valid request of exactly size bytes.
func textBody(size int64) io.Reader {
	return io.MultiReader(strings.NewReader(textOpening), io.LimitReader(filler{}, size-int64(len(textOpening))-2), strings.NewReader(`"}`))
}

// bomb unpacks to 16 GiB. Both formats allow one compressed piece after another.
func bomb(encoding string) io.Reader {
	var piece bytes.Buffer
	var packer io.WriteCloser = gzip.NewWriter(&piece)
	if encoding == "zstd" {
		packer, _ = zstd.NewWriter(&piece)
	}
	_, _ = io.CopyN(packer, filler{}, 16*mib)
	_ = packer.Close()
	return bytes.NewReader(bytes.Repeat(piece.Bytes(), 1024))
}

// outcomeOf reads a reply as its status and error code.
func outcomeOf(reply *http.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	defer reply.Body.Close()
	var body struct{ Error harness.Error }
	if err := json.NewDecoder(reply.Body).Decode(&body); err != nil {
		return err.Error()
	}
	return strings.TrimSpace(fmt.Sprint(reply.StatusCode, " ", body.Error.Code))
}

func TestOversizedBodiesAreRefused(t *testing.T) {
	const million = 1_000_000
	text := func(pieces ...string) io.Reader { return strings.NewReader(strings.Join(pieces, "")) }
	for _, c := range []struct {
		name     string
		body     io.Reader
		length   int64
		encoding string
		want     string
	}{
		{"gzip bomb", bomb("gzip"), -1, "gzip", "413 request_too_large"},
		{"zstd bomb", bomb("zstd"), -1, "zstd", "413 request_too_large"},
		{"zstd window of 2 GiB", text("\x28\xb5\x2f\xfd\x00\xa8\x09\x00\x00a"), -1, "zstd", "400 invalid_body"},
		{"huge, declared", textBody(16 << 30), 16 << 30, "", "413 request_too_large"},
		{"huge, chunked", textBody(16 << 30), -1, "", "413 request_too_large"},
		{"nested arrays", text(`{"model":"m","input":"hi","x":`, strings.Repeat("[", million), strings.Repeat("]", million), "}"), -1, "", "400 invalid_json"},
		{"nested schema", text(`{"model":"m","input":"hi","tools":[{"type":"function","name":"f","parameters":`, nest(`{"items":`, "{}", "}", million), "}]}"), -1, "", "400 invalid_json"},
		{"a million items", text(`{"model":"m","input":[`, list(`{"role":"user","content":"a"}`, million), "]}"), -1, "", "400 array_above_max_length"},
		{"a million parts", text(`{"model":"m","input":[{"role":"user","content":[`, list(`{"type":"text","text":"a"}`, million), "]}]}"), -1, "", "400 array_above_max_length"},
	} {
		t.Run(c.name, func(t *testing.T) {
			gw := startCapped(t, 512*mib, cannedUpstream(t, plainReply))
			harness.Equal(t, "outcome", outcomeOf(gw.post(c.body, c.length, c.encoding)), c.want)
			gw.checkAlive(t)
		})
	}
}

// The upstream holds every request that reaches it until each of the others has
// been refused, so the gateway stays as full as it lets itself get.
func TestMemoryFollowsMaxInflight(t *testing.T) {
	const inflight, clients, size = 128 * mib, 64, 16 * mib
	packed := func(body io.Reader) []byte {
		var out bytes.Buffer
		packer, _ := zstd.NewWriter(&out)
		_, _ = io.Copy(packer, body)
		_ = packer.Close()
		return out.Bytes()
	}(textBody(size))
	tiny := `{"model":"m","store":false,"input":[` + list(`{"type":"reasoning"}`, 190_000) + `,{"role":"user","content":"hi"}]}`

	for name, send := range map[string]func(*capped) (*http.Response, error){
		"declared":   func(gw *capped) (*http.Response, error) { return gw.post(textBody(size), size, "") },
		"chunked":    func(gw *capped) (*http.Response, error) { return gw.post(textBody(size), -1, "") },
		"compressed": func(gw *capped) (*http.Response, error) { return gw.post(bytes.NewReader(packed), -1, "zstd") },
		"tiny items": func(gw *capped) (*http.Response, error) {
			return gw.post(strings.NewReader(tiny), int64(len(tiny)), "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			settled, release := make(chan struct{}, 2*clients), make(chan struct{})
			upstream := harness.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				settled <- struct{}{}
				select {
				case <-release:
					_, _ = io.WriteString(w, plainReply)
				case <-r.Context().Done():
				}
			}))
			gw := startCapped(t, 8*inflight, fmt.Sprintf("upstream %s\nlimits {\nmax_inflight %d\n}", upstream, inflight))

			var outcomes tally
			var running sync.WaitGroup
			for range clients {
				running.Go(func() {
					outcomes.add(outcomeOf(send(gw)))
					settled <- struct{}{}
				})
			}
			for range clients {
				harness.Receive(t, "each request to be held or refused", settled)
			}
			close(release)
			running.Wait()

			t.Logf("max_inflight %d MiB: %v", inflight/mib, &outcomes)
			// All may be refused, if all grow at the same pace.
			if refused := outcomes.of("503 server_overloaded"); refused == 0 || refused+outcomes.of("200") != clients {
				t.Error("want some refused as server_overloaded, and the rest served")
			}
			gw.checkAlive(t)
			harness.Equal(t, "outcome afterwards", outcomeOf(send(gw)), "200")
		})
	}
}
