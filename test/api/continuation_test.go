package api

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

func wantNotFound(t *testing.T, client Client, up *Upstream, previous *Result) *Result {
	t.Helper()
	send := func() *Result { return client.Send(t, false, next(previous, "More")) }
	return wantRefusal(t, up, send, http.StatusNotFound, "response_not_found", "previous_response_id")
}

func TestContextGoesUpstreamOnceAndWithoutOldInstructions(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)

	BothModes(t, func(t *testing.T, stream bool) {
		up.Queue(Reply{Text: "One."}, Reply{Text: "Two."})
		first := gw.Send(t, stream, M{"input": "A", "instructions": "Old rule.", "tools": []M{Function("f")}, "temperature": 0.5})
		second := gw.Send(t, stream, next(first, "B"))
		Equal(t, "echoed id", second.PreviousResponseID, first.ID)
		EqualJSON(t, "second request", up.Last(t).Fields["messages"],
			`[{"role":"user","content":"A"},{"role":"assistant","content":"One."},{"role":"user","content":"B"}]`)
		Lacks(t, "second request", up.Last(t).Body, "tools", "temperature")

		gw.Send(t, stream, M{"previous_response_id": second.ID, "input": "C", "instructions": "New rule."})
		Equal(t, "third request", up.Last(t).Transcript(),
			[]string{"system: New rule.", "user: A", "assistant: One.", "user: B", "assistant: Two.", "user: C"})
	})
}

func TestResponseIsReadableAtItsTerminalEvent(t *testing.T) {
	t.Parallel()
	gw, _ := setup(t)
	body := M{"input": "Hello"}
	for range 50 {
		live := gw.Open(t, body)
		live.Until(t, "completed")
		live.Close()
		body = next(&live.Result, "More")
	}
}

func TestAnothersResponseLooksLikeAnUnknownOne(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	stored := gw.Create(t, hello)
	unknown := &Result{Response: Response{ID: "resp_" + strings.Repeat("0", len(stored.ID)-5)}}

	foreign := wantNotFound(t, gw.As(SecondUser), up, stored)
	missing := wantNotFound(t, gw.As(SecondUser), up, unknown)
	Equal(t, "error", strings.ReplaceAll(foreign.Body, stored.ID, unknown.ID), missing.Body)
	// A mismatch would show that the response exists.
	gw.As(SecondUser).Send(t, false, M{"model": "other", "previous_response_id": stored.ID, "input": "More"}).
		WantError(t, http.StatusNotFound, "response_not_found", "")
	wantNotFound(t, gw.Client, up, &Result{Response: Response{ID: "../no such id"}})
}

func TestMemoryIsEmptyAfterARestart(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	stored := gw.Create(t, hello)
	gw.Restart(t)
	wantNotFound(t, gw.Client, up, stored)
}

func TestStoredResponseExpires(t *testing.T) {
	t.Parallel()
	gw, up := setup(t, block("store memory", "ttl 1s"))
	stored := gw.Create(t, hello)
	probe := M{"previous_response_id": stored.ID, "input": "More", "store": false}

	Eventually(t, "the response has expired", func() bool { return gw.Send(t, false, probe).HTTPStatus != http.StatusOK })
	wantNotFound(t, gw.Client, up, stored)
}

func TestContinuationKeepsItsModelName(t *testing.T) {
	t.Parallel()
	up := NewUpstream(t)
	gw := Gateway(t, "upstream local "+up.URL+"\n"+block("model alias", "to local actual"))
	first := gw.Create(t, M{"model": "alias", "input": "Hi"})

	send := func() *Result {
		return gw.Send(t, true, M{"model": "actual", "previous_response_id": first.ID, "input": "More"})
	}
	wantRefusal(t, up, send, http.StatusBadRequest, "model_mismatch", "model")
	gw.Create(t, M{"model": "alias", "previous_response_id": first.ID, "input": "More"})
}

func TestStoreFalseRetainsNothing(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	wantNotFound(t, gw.Client, up, gw.Stream(t, M{"input": "Hello", "store": false}))

	unstored := gw.Create(t, M{"previous_response_id": gw.Create(t, hello).ID, "input": "More", "store": false})
	Equal(t, "context", up.Last(t).Transcript(), []string{"user: Hello", "assistant: ok", "user: More"})
	wantNotFound(t, gw.Client, up, unstored)
}

func TestStoreByDefaultOff(t *testing.T) {
	t.Parallel()
	gw, up := setup(t, "store_by_default off")
	omitted := gw.Create(t, hello)
	EqualJSON(t, "echo", omitted.Fields["store"], "false")
	wantNotFound(t, gw.Client, up, omitted)
	gw.Create(t, next(gw.Create(t, M{"input": "Hello", "store": true}), "More"))
}

func TestFullStoreDropsTheOldestAndKeepsEveryNewResponse(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		limit string
		size  int
	}{{"max_entries 5", 10}, {"max_size 1MB", 150_000}} {
		t.Run(test.limit, func(t *testing.T) {
			gw, up := setup(t, block("store memory", test.limit))
			var stored []*Result
			for i := range 30 {
				prompt := fmt.Sprint(i, strings.Repeat("x", test.size))
				stored = append(stored, gw.Create(t, M{"input": prompt}))
				for _, recent := range stored[max(0, i-2):] {
					gw.Create(t, M{"previous_response_id": recent.ID, "input": "More", "store": false})
				}
				Equal(t, "context", up.Last(t).Messages[0].Text(), prompt)
			}
			wantNotFound(t, gw.Client, up, stored[20])
		})
	}
}

func TestDefaultStoreHoldsAThousandResponses(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	first, second := gw.Create(t, hello), gw.Create(t, hello)
	for range 999 {
		gw.Create(t, hello)
	}
	wantNotFound(t, gw.Client, up, first)
	gw.Create(t, next(second, "More"))
}

func TestBusyUserDoesNotEvictAQuietOne(t *testing.T) {
	t.Parallel()
	gw, _ := setup(t, block("store memory", "max_entries 5"))
	quiet := gw.As(SecondUser).Create(t, hello)
	for i := range 20 {
		gw.With("X-Agent-Proxy-Session-Id", fmt.Sprint(i)).Create(t, hello)
	}
	gw.As(SecondUser).Create(t, next(quiet, "More"))
}

func TestChainOutlivesItsEvictedAncestors(t *testing.T) {
	t.Parallel()
	gw, up := setup(t, block("store memory", "max_entries 2"))
	latest, want := gw.Create(t, hello), []string{"user: Hello"}
	for i := range 10 {
		latest = gw.Create(t, next(latest, fmt.Sprint(i)))
		want = append(want, "assistant: ok", fmt.Sprint("user: ", i))
	}
	Equal(t, "context", up.Last(t).Transcript(), want)
}

func TestConcurrentChainsKeepTheirOwnText(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	up.Handle(func(r *Request) Reply {
		return Reply{Text: strings.ToUpper(r.LastText()) + " " + fmt.Sprint(len(r.Messages))}
	})

	var chains sync.WaitGroup
	for letter := range strings.SplitSeq("abcdefgh", "") {
		chains.Go(func() {
			t.Run(letter, func(t *testing.T) {
				prompt := strings.Repeat(letter, 3000)
				body := M{"input": prompt}
				for turn := range 10 {
					got := gw.Send(t, turn%2 == 0, body).OK(t)
					Equal(t, "answer", got.Text(), fmt.Sprint(strings.ToUpper(prompt), " ", 2*turn+1))
					body = next(got, prompt)
				}
			})
		})
	}
	chains.Wait()
	for _, request := range up.Requests() {
		for _, message := range request.Messages {
			text, _, _ := strings.Cut(message.Text(), " ")
			Equal(t, "a message of the chain", strings.ToLower(text), request.LastText())
		}
	}
}
