package websocket

import (
	"net/http"
	"testing"

	"github.com/coder/websocket"

	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/websocket/wsclient"
)

func TestSocketSendsTheEventsOfAStream(t *testing.T) {
	t.Parallel()
	search := NewSearXNG(t)
	gw, up := setup(t, "web_search searxng "+search.URL)
	s := wsclient.Dial(t, gw.Client)
	request := M{"input": "Hello", "reasoning": M{"summary": "auto"}, "tools": []M{Function("ls"), {"type": "web_search"}}}
	outline := func(got *Result) (lines []string) {
		for _, event := range got.Events {
			lines = append(lines, event.Type+" "+event.Delta)
		}
		return lines
	}

	for status, replies := range map[string][]Reply{
		"completed":  {Calling("web_search", `{"query":"tides"}`), {Reasoning: "Let me see.", Text: "Très \"bien\"\n", Calls: []Call{{Name: "ls"}}}},
		"incomplete": {{Text: "Cut off", Finish: "length"}},
		"failed":     {{Text: "one two", Cut: true, After: 1}},
	} {
		up.Queue(replies...)
		want := gw.Stream(t, request)
		up.Queue(replies...)
		got := s.Turn(t, request)
		Equal(t, "status", got.Status, status)
		Equal(t, "events", outline(got), outline(want))
	}
}

func TestFramesRunOneAfterAnother(t *testing.T) {
	t.Parallel()
	gw, up := setup(t, block("limits", "max_concurrent 1"))
	up.Handle(func(r *Request) Reply { return Reply{Text: "Heard " + r.LastText()} })
	s := wsclient.Dial(t, gw.Client)
	gate := startTurn(t, s, up, hello)

	s.Send(t, M{"input": "second"})
	s.SendRaw(t, "broken")
	s.Send(t, M{"input": "third"})

	finishTurn(t, s, gate)
	Equal(t, "answer", s.Finish(t).Text(), "Heard second")
	s.Finish(t).WantError(t, http.StatusBadRequest, "invalid_json", "")
	Equal(t, "answer", s.Finish(t).Text(), "Heard third")
}

func TestWarmUpCostsNoCallAndCountsAsContext(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	s := wsclient.Dial(t, gw.Client)

	for _, store := range []bool{false, true} {
		calls := up.Count()
		warm := s.Create(t, M{"generate": false, "store": store, "input": Input(M{"role": "developer", "content": "Be brief."})})
		Equal(t, "output items", len(warm.Output), 0)
		Equal(t, "upstream calls", up.Count(), calls)

		s.Create(t, next(warm, "Hello"))
		Equal(t, "context", up.Last(t).Transcript(), []string{"system: Be brief.", "user: Hello"})
	}
}

func TestEitherSideOfAWarmUpMayHaveNoInput(t *testing.T) {
	t.Parallel()
	gw, up := setup(t)
	s := wsclient.Dial(t, gw.Client)

	s.Create(t, next(s.Create(t, `{"generate":false,"store":false,"input":[]}`), "Hello"))
	Equal(t, "context", up.Last(t).Transcript(), []string{"user: Hello"})

	warm := s.Create(t, `{"generate":false,"store":false,"input":"Hi"}`)
	s.Create(t, M{"previous_response_id": warm.ID, "store": false, "input": []any{}})
	Equal(t, "context", up.Last(t).Transcript(), []string{"user: Hi"})
}

func TestFramesThatClientsReallySendAreAccepted(t *testing.T) {
	t.Parallel()
	gw, _ := setup(t)
	s := wsclient.Dial(t, gw.Client)

	for _, body := range []M{{"stream": true}, {"stream": false}, {"background": false}, {"generate": true}, {"previous_response_id": nil}} {
		body["input"] = "Hello"
		Equal(t, "answer", s.Create(t, body).Text(), "ok")
	}
	if err := s.Write(t.Context(), websocket.MessageBinary, JSON(M{"type": "response.create", "model": Model, "input": "Hello"})); err != nil {
		t.Fatal(err)
	}
	Equal(t, "answer to a binary frame", s.Finish(t).Text(), "ok")
}

func TestClientThatLeavesCancelsItsTurn(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(*wsclient.Socket) error{
		"closing":    func(s *wsclient.Socket) error { return s.Close(websocket.StatusNormalClosure, "") },
		"hanging up": (*wsclient.Socket).CloseNow,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			gw, up := setup(t, block("limits", "max_concurrent 1"))
			s := wsclient.Dial(t, gw.Client)
			startTurn(t, s, up, hello)
			s.Send(t, M{"input": "Never run"})

			if err := leave(s); err != nil {
				t.Fatal(err)
			}
			Receive(t, "the upstream call to end", up.Last(t).Abandoned)
			Equal(t, "status", gw.Summaries(t, 1)[0].Fields["status"], any("cancelled"))
			Eventually(t, "the turn's seat is free", func() bool { return gw.Send(t, false, hello).HTTPStatus == http.StatusOK })
			gw.Stop(t)
			Equal(t, "upstream calls", up.Count(), 2)
		})
	}
}
