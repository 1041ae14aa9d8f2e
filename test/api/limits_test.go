package api

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

func limits(lines ...string) string { return block("limits", lines...) }

func TestMessageLengthCoversEveryKindOfText(t *testing.T) {
	t.Parallel()
	gw, up := setup(t, limits("max_message_length 100"))
	// Lengths are of the text itself, however long its JSON form is.
	fits := `{"a":"` + strings.Repeat("é", 40) + strings.Repeat(`\n`, 6) + `"}`
	call := FunctionCall("c", "f", "{}")

	for param, body := range map[string]func(text string) M{
		"input":                    func(text string) M { return M{"input": text} },
		"instructions":             func(text string) M { return M{"input": "Hi", "instructions": text} },
		"input[0].content":         func(text string) M { return M{"input": Input(text)} },
		"input[0].content[1].text": func(text string) M { return M{"input": Input(message("user", inputText("a"), inputText(text)))} },
		"input[1].arguments":       func(text string) M { return M{"input": Input("Hi", FunctionCall("c", "f", text))} },
		"input[2].output":          func(text string) M { return M{"input": Input("Hi", call, FunctionOutput("c", text))} },
		"input[0].content[0].image_url": func(text string) M {
			return M{"input": Input(message("user", M{"type": "input_image", "image_url": text}))}
		},
	} {
		t.Run(param, func(t *testing.T) {
			gw.Create(t, body(fits))
			wantInvalid(t, gw, up, body(fits+" "), param)
		})
	}
}

func TestMessageCountIncludesStoredContext(t *testing.T) {
	t.Parallel()
	gw, up := setup(t, limits("max_messages 4"))
	gw.Create(t, M{"input": Input("1", "2", "3", "4")})
	wantInvalid(t, gw, up, M{"input": Input("1", "2", "3", "4", "5")}, "input")

	second := gw.Create(t, next(gw.Create(t, hello), "Third"))
	wantInvalid(t, gw, up, next(second, "Fifth"), "input")
}

func TestPromptLengthIncludesStoredContext(t *testing.T) {
	t.Parallel()
	gw, up := setup(t, limits("max_prompt_length 10000"))
	long := strings.Repeat("x", 4000)
	wantInvalid(t, gw, up, M{"input": Input(long, long, long)}, "input")
	wantInvalid(t, gw, up, M{"instructions": long, "input": Input(long, long)}, "input")

	up.Queue(Reply{Text: long})
	first := gw.Create(t, M{"input": long})
	wantInvalid(t, gw, up, next(first, long), "input")
	gw.Create(t, next(first, "Short"))
}

func TestLongAnswerIsCutOnACharacterBorder(t *testing.T) {
	t.Parallel()
	gw, up := setup(t, limits("max_response_length 10"))

	for text, want := range map[string]string{
		"one two three":          "one two th",
		"設定 設定":                  "設定 設",
		"12345678😀":              "12345678",
		"\"\"\"\n\n\n\\\\\\\t\t": "\"\"\"\n\n\n\\\\\\\t",
	} {
		up.Always(Reply{Text: text})
		BothModes(t, func(t *testing.T, stream bool) {
			got := gw.Send(t, stream, hello).OK(t)
			Equal(t, "status", got.Status, "incomplete")
			Equal(t, "text", got.Text(), want)
		})
	}
	up.Always(Reply{Text: "ten bytes."})
	Equal(t, "status at the limit", gw.Stream(t, hello).Status, "completed")
}

func TestLongAnswerStopsTheUpstream(t *testing.T) {
	t.Parallel()
	gw, up := setup(t, limits("max_response_length 10"))
	up.Queue(Reply{Text: "far more than ten bytes", Gate: make(chan struct{}), After: 4})

	Equal(t, "status", gw.Stream(t, hello).Status, "incomplete")
	Receive(t, "the upstream call to end", up.Last(t).Abandoned)
}

func TestLongArgumentsNeverBecomeACall(t *testing.T) {
	t.Parallel()
	for _, limit := range []string{"max_message_length 100", "max_response_length 100"} {
		t.Run(limit, func(t *testing.T) {
			gw, up := setup(t, limits(limit))
			up.Always(Calling("f", `{"a":"`+strings.Repeat("x", 100)+`"}`))

			BothModes(t, func(t *testing.T, stream bool) {
				got := gw.Send(t, stream, M{"input": "Hi", "tools": []M{Function("f")}})
				if got.Status != "incomplete" {
					wantUpstreamFault(t, got)
				}
				Equal(t, "calls", got.Items("function_call"), nil)
				Equal(t, "finished arguments", got.EventsOf("function_call_arguments.done"), nil)
			})
		})
	}
}

func compress(t *testing.T, encoding, body string) []byte {
	t.Helper()
	var packed bytes.Buffer
	var writer io.WriteCloser = gzip.NewWriter(&packed)
	if encoding == "zstd" {
		writer, _ = zstd.NewWriter(&packed)
	}
	if _, err := io.WriteString(writer, body); err != nil || writer.Close() != nil {
		t.Fatal("cannot compress the body")
	}
	return packed.Bytes()
}

func TestBodyLimitAppliesAfterDecompression(t *testing.T) {
	t.Parallel()
	gw, up := setup(t, limits("max_body 10000"))
	body := func(size int) string { return `{"model":"m","input":"` + strings.Repeat("x", size-24) + `"}` }

	for _, encoding := range []string{"", "gzip", "zstd"} {
		t.Run(encoding, func(t *testing.T) {
			send := func(size int) *Result {
				payload := []byte(body(size))
				if encoding != "" {
					payload = compress(t, encoding, body(size))
				}
				return gw.With("Content-Encoding", encoding).Do(t, http.MethodPost, "/v1/responses", payload)
			}
			send(10000).OK(t)
			Equal(t, "prompt length", len(up.Last(t).LastText()), 10000-24)
			wantRefusal(t, up, func() *Result { return send(10001) }, http.StatusRequestEntityTooLarge, "", "")
		})
	}
}

func TestBrokenCompressionIsRefused(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	const body = `{"model":"m","input":"Hello"}`

	for _, encoding := range []string{"gzip", "zstd"} {
		packed := compress(t, encoding, body)
		for _, payload := range [][]byte{[]byte(body), packed[:len(packed)-3]} {
			send := func() *Result {
				return gw.With("Content-Encoding", encoding).Do(t, http.MethodPost, "/v1/responses", payload)
			}
			wantRefusal(t, up, send, http.StatusBadRequest, "", "")
		}
	}
}

// hold opens a stream that runs until release is called.
func hold(t *testing.T, client Client, up *Upstream, body any) (release func()) {
	t.Helper()
	gate := make(chan struct{})
	up.Queue(Reply{Text: "one two", Gate: gate, After: 1})
	live := client.Open(t, body)
	live.Until(t, "output_text.delta")
	return func() {
		close(gate)
		live.Finish(t)
	}
}

func TestConcurrencyIsLimitedPerIdentity(t *testing.T) {
	t.Parallel()
	gw, up := setup(t, limits("max_concurrent 1"))
	release := hold(t, gw.Client, up, hello)

	gw.Send(t, true, hello).WantError(t, http.StatusTooManyRequests, "", "")
	gw.With("X-Agent-Proxy-Session-Id", "another").Send(t, false, hello).WantError(t, http.StatusTooManyRequests, "", "")
	gw.As(SecondUser).Create(t, hello)
	gw.Reload(t, Site("upstream "+up.URL+"\n"+limits("max_concurrent 1")))
	gw.Send(t, false, hello).WantError(t, http.StatusTooManyRequests, "", "")

	release()
	gw.Create(t, hello)
}

func TestEveryEndingGivesBackItsShare(t *testing.T) {
	t.Parallel()
	gw, up := setup(t, limits("max_concurrent 1", "max_inflight 100KB", "max_body 80KB"))
	large := M{"input": strings.Repeat("x", 60_000)}

	for _, reply := range []Reply{{Text: "ok"}, Failure(http.StatusBadRequest, "No."), {Text: "one two", Cut: true, After: 1}} {
		up.Queue(reply)
		gw.Send(t, true, large)
		gw.Create(t, large)
	}
	gw.Send(t, true, M{"input": large["input"], "top_p": 7}).WantError(t, http.StatusBadRequest, "", "top_p")
	gw.Create(t, large)

	up.Queue(Reply{Text: "one two", Gate: make(chan struct{}), After: 1})
	gw.Open(t, large).Close()
	Eventually(t, "the departed client's share is free", func() bool { return gw.Send(t, false, large).HTTPStatus == http.StatusOK })
}

func TestClientThatSendsEverythingFirstStillGetsItsRefusal(t *testing.T) {
	t.Parallel()
	gw, _ := setup(t, limits("max_body 1MB"))
	body := bytes.Repeat([]byte(" "), 32<<20)

	for key, want := range map[string]int{Key(FirstUser): http.StatusRequestEntityTooLarge, "wrong": http.StatusUnauthorized} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(gw.URL, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		request, _ := http.NewRequest(http.MethodPost, gw.URL+"/v1/responses", bytes.NewReader(body))
		request.Header.Set("Authorization", "Bearer "+key)
		if err := request.Write(conn); err != nil {
			t.Fatalf("sending a request that gets a %d: %v", want, err)
		}
		response, err := http.ReadResponse(bufio.NewReader(conn), request)
		if err != nil {
			t.Fatal(err)
		}
		Equal(t, "status", response.StatusCode, want)
	}
}

func TestInflightBytesAreBounded(t *testing.T) {
	t.Parallel()
	gw, up := setup(t, limits("max_inflight 100KB", "max_body 80KB"))
	large := M{"input": strings.Repeat("x", 60_000)}
	release := hold(t, gw.Client, up, large)

	got := gw.As(SecondUser).Send(t, true, large)
	got.WantError(t, http.StatusServiceUnavailable, "", "")
	if got.Header.Get("Retry-After") == "" {
		t.Error("the 503 has no Retry-After")
	}
	packed := compress(t, "gzip", `{"model":"m","input":"`+strings.Repeat("x", 60_000)+`"}`)
	gw.With("Content-Encoding", "gzip").Do(t, http.MethodPost, "/v1/responses", packed).WantError(t, http.StatusServiceUnavailable, "", "")
	gw.As(SecondUser).Create(t, hello)

	release()
	gw.As(SecondUser).Create(t, large)
}
