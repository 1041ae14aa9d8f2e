package stored

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

const story = "Once upon a time there was a gateway."

// hold makes the upstream's next reply stop partway until the channel is closed.
func (r *rig) hold() chan struct{} {
	gate := make(chan struct{})
	r.up.Queue(harness.Reply{Reasoning: "Hm.", Text: story, Gate: gate, After: 4})
	return gate
}

// startRun returns a background response with one item done and one open, and its
// upstream call.
func (r *rig) startRun(t *testing.T) (id string, call *harness.Request, gate chan struct{}) {
	t.Helper()
	gate = r.hold()
	live := r.Open(t, M{"input": "Tell a story.", "background": true, "reasoning": M{"summary": "auto"}})
	id = live.Until(t, "created").Response.ID
	live.Until(t, "output_text.delta")
	live.Close()
	return id, r.up.Last(t), gate
}

func (r *rig) awaitEnd(t *testing.T, id string) (got *harness.Result) {
	t.Helper()
	harness.Eventually(t, "the response to end", func() bool {
		got = r.get(t, id).OK(t)
		return got.Status != "queued" && got.Status != "in_progress"
	})
	return got
}

func (r *rig) resume(t *testing.T, id, query string) *harness.Live {
	t.Helper()
	return r.Unchecked().Begin(t, "GET", "/v1/responses/"+id+"?stream=true"+query, nil)
}

func TestBackgroundPolling(t *testing.T) {
	onEveryStore(t, func(t *testing.T, gw *rig) {
		ctx, sdk, first := t.Context(), gw.sdk(), gw.say(t, "", "one")
		gate := make(chan struct{})
		gw.up.Queue(harness.Reply{Text: "re: two", Gate: gate})
		queued := must(sdk.Responses.New(ctx, responses.ResponseNewParams{
			Model: harness.Model, Background: openai.Bool(true), PreviousResponseID: openai.String(first),
			Input: responses.ResponseNewParamsInputUnion{OfString: openai.String("two")},
		}))
		harness.Equal(t, "at once", []any{queued.Status, queued.Background}, []any{responses.ResponseStatusQueued, true})
		harness.Equal(t, "while it runs", gw.get(t, queued.ID).Status, "in_progress")
		harness.Equal(t, "its input", gw.list(t, "/v1/responses/"+queued.ID+"/input_items?limit=1").texts(), []string{"two"})
		gw.Send(t, false, M{"input": "early", "previous_response_id": queued.ID}).WantError(t, 400, "", "previous_response_id")

		close(gate)
		gw.awaitEnd(t, queued.ID)
		harness.Equal(t, "text", must(sdk.Responses.Get(ctx, queued.ID, responses.ResponseGetParams{})).OutputText(), "re: two")
		harness.Equal(t, "a late cancel", must(sdk.Responses.Cancel(ctx, queued.ID)).Status, responses.ResponseStatusCompleted)
		gw.say(t, queued.ID, "three")
		gw.wantPrompt(t, "one", "two", "three")
	})
}

func TestBackgroundResume(t *testing.T) {
	onEveryStore(t, func(t *testing.T, gw *rig) { testResume(t, gw, gw) })
}

func testResume(t *testing.T, origin, other *rig) {
	gate := origin.hold()
	live := origin.Open(t, M{"input": "Tell a story.", "background": true})
	id := live.Until(t, "created").Response.ID
	last := live.Until(t, "output_text.delta").SequenceNumber
	live.Close()
	origin.Reload(t, harness.Site(origin.config))

	rest := other.resume(t, id, fmt.Sprint("&starting_after=", last))
	close(gate)
	events := append(live.Events, rest.Finish(t).Events...)
	harness.Equal(t, "the two parts together", harness.CheckEvents(events), nil)
	harness.Equal(t, "text", rest.Text(), story)
	harness.Equal(t, "a replay", other.Do(t, "GET", "/v1/responses/"+id+"?stream=true", nil).Events, events)
	harness.Equal(t, "after the last event", len(other.resume(t, id, fmt.Sprint("&starting_after=", len(events)-1)).Finish(t).Events), 0)

	var text strings.Builder
	stream := other.sdk().Responses.GetStreaming(t.Context(), id, responses.ResponseGetParams{StartingAfter: openai.Int(0)})
	for stream.Next() {
		text.WriteString(stream.Current().Delta)
	}
	harness.Equal(t, "through the SDK", []any{text.String(), stream.Err()}, []any{story, nil})
}

func TestBackgroundCancel(t *testing.T) {
	onEveryStore(t, func(t *testing.T, gw *rig) { testCancel(t, gw, gw) })
}

func testCancel(t *testing.T, origin, other *rig) {
	id, call, _ := origin.startRun(t)
	follower := origin.resume(t, id, "")
	for range 2 {
		harness.Equal(t, "status", must(other.sdk().Responses.Cancel(t.Context(), id)).Status, responses.ResponseStatusCancelled)
	}
	harness.Receive(t, "the upstream call to end", call.Abandoned)
	events := follower.Finish(t).Events
	harness.Equal(t, "the stream", harness.CheckEvents(events), nil)
	harness.Equal(t, "the items that were done", follower.Types(), []string{"reasoning"})
	harness.Equal(t, "the last event", []string{events[len(events)-1].Type, follower.Status}, []string{"response.incomplete", "cancelled"})
	harness.Equal(t, "status afterwards", origin.get(t, id).Status, "cancelled")
	origin.Send(t, false, M{"input": "Go on.", "previous_response_id": id}).WantError(t, 400, "", "previous_response_id")

	id, call, _ = origin.startRun(t)
	follower = origin.resume(t, id, "")
	other.Do(t, "DELETE", "/v1/responses/"+id, nil).OK(t)
	harness.Receive(t, "the upstream call to end", call.Abandoned)
	harness.Equal(t, "the end of a deleted run", follower.Finish(t).Error.Code, "response_not_found")
	harness.Equal(t, "its stream", harness.CheckEvents(follower.Events), nil)
	origin.get(t, id).WantError(t, 404, "response_not_found", "")
}

func TestBackgroundFaults(t *testing.T) {
	t.Parallel()
	gw := newRig(t, "")
	gw.Send(t, false, M{"input": "Hi", "background": true, "store": false}).WantError(t, 400, "", "store")
	gw.Send(t, false, M{"input": 7, "background": true}).WantError(t, 400, "", "input")

	for _, reply := range []harness.Reply{harness.Failure(400, "No."), {Text: story, Cut: true, After: 3}} {
		gw.up.Queue(reply)
		failed := gw.Stream(t, M{"input": "Hi", "background": true})
		harness.Equal(t, "status", failed.Status, "failed")
		harness.EqualJSON(t, "when polled", gw.get(t, failed.ID).Body, failed.Fields)
		gw.Do(t, "GET", "/v1/responses/"+failed.ID+"?stream=true&starting_after=x", nil).WantError(t, 400, "invalid_value", "starting_after")
	}
}

func TestBackgroundInAConversation(t *testing.T) {
	t.Parallel()
	gw := newRig(t, "")
	id := gw.newConversation(t)
	for _, text := range []string{"one", "two", "three"} {
		gw.awaitEnd(t, gw.Create(t, M{"input": text, "conversation": id, "background": true}).ID)
	}
	gw.wantPrompt(t, "one", "two", "three")
}

func TestBackgroundRunsAreBounded(t *testing.T) {
	t.Parallel()
	gw := newRig(t, "")
	gw.up.Always(harness.Reply{Gate: make(chan struct{})})
	request := M{"input": "Hi", "background": true}
	var ids []string
	for range 32 {
		ids = append(ids, gw.Create(t, request).ID)
	}
	gw.With("X-Agent-Proxy-Session-Id", "new").Send(t, false, request).WantError(t, 429, "rate_limit_exceeded", "")
	gw.As(harness.SecondUser).Create(t, request)

	gw.Do(t, "POST", "/v1/responses/"+ids[0]+"/cancel", nil).OK(t)
	harness.Eventually(t, "a seat to be free", func() bool { return gw.Send(t, false, request).HTTPStatus == 200 })
	gw.Kill(t)
}

func TestBackgroundRunOutlivesItsStoreConfig(t *testing.T) {
	t.Parallel()
	gw := newRig(t, diskStore(t))
	id, _, gate := gw.startRun(t)
	gw.Reload(t, harness.Site("upstream "+gw.up.URL))
	close(gate)
	gw.Reload(t, harness.Site(gw.config))
	harness.Equal(t, "text", gw.awaitEnd(t, id).Text(), story)
}

func TestShutdownLetsRunsFinish(t *testing.T) {
	t.Parallel()
	gw := newRig(t, diskStore(t))
	id, _, gate := gw.startRun(t)
	gw.Signal(t, syscall.SIGTERM)
	gw.AwaitLog(t, func(e harness.LogEntry) bool { return strings.Contains(e.Message, "servers shutting down") })
	close(gate)
	gw.Wait(t)
	gw.Restart(t)
	harness.Equal(t, "text", gw.get(t, id).Text(), story)
}

func TestRunOfADeadProcessFails(t *testing.T) {
	t.Parallel()
	gw := newRig(t, diskStore(t))
	id, _, _ := gw.startRun(t)
	gw.Kill(t)
	gw.Restart(t)
	follower := gw.resume(t, id, "").Finish(t)
	harness.Equal(t, "the stream's end", []string{follower.Status, follower.Error.Code}, []string{"failed", "server_error"})
	harness.Equal(t, "the stream", harness.CheckEvents(follower.Events), nil)
	harness.Equal(t, "when polled", gw.get(t, id).Status, "failed")
}

// Someone may follow the run later, and a long silence would time the upstream out.
func TestBackgroundRunAlwaysStreams(t *testing.T) {
	t.Parallel()
	gw := newRig(t, "")
	gw.awaitEnd(t, gw.Create(t, M{"input": "Hi", "background": true}).ID)
	harness.Equal(t, "the upstream was asked to stream", gw.up.Last(t).Stream, true)
}
