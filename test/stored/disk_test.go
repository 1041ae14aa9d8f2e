package stored

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

func TestDiskSurvivesRestartsAndReloads(t *testing.T) {
	t.Parallel()
	gw := newRig(t, diskStore(t))
	last, conversation := gw.say(t, "", "one"), gw.newConversation(t, "kept")

	if output, ok := harness.Validate(t, "http://127.0.0.1:0 {\nresponses_gateway {\n"+gw.config+"\n}\n}"); !ok {
		t.Errorf("caddy validate beside the server:\n%s", output)
	}
	gate := gw.hold()
	live := gw.Open(t, M{"input": "Tell a story."})
	gw.Reload(t, harness.Site(gw.config))
	if gw.TryReload(t, harness.Site(gw.config+"\nmodel m {\nto nowhere\n}")) == nil {
		t.Fatal("a bad config was loaded")
	}
	last = gw.say(t, last, "two")
	close(gate)
	during := live.Finish(t).ID

	gw.Restart(t)
	gw.say(t, last, "three")
	gw.wantPrompt(t, "one", "two", "three")
	harness.Equal(t, "a response made across a reload", gw.get(t, during).Text(), story)
	harness.Equal(t, "conversation", gw.itemsOf(t, conversation).texts(), []string{"kept"})
}

func TestSecondProcessOnOneFolder(t *testing.T) {
	t.Parallel()
	first := newRig(t, diskStore(t))
	id, second := first.say(t, "", "Hi"), first.peer(t)
	second.Send(t, false, M{"input": "Hi"}).WantError(t, 503, "store_unavailable", "")
	second.AwaitLog(t, func(e harness.LogEntry) bool { return strings.Contains(e.Line, "in use by another process") })
	first.Stop(t)
	second.awaitStore(t)
	second.get(t, id).OK(t)
}

// crashClient extends one chain, and notes each response that it saw complete.
type crashClient struct {
	name string
	ids  []string
}

func (c *crashClient) input(turn int) string {
	return fmt.Sprint(c.name, " turn ", turn, strings.Repeat(".", turn%7*1000))
}

// talk returns when the server is gone.
func (c *crashClient) talk(ctx context.Context, t *testing.T, sdk *openai.Client, completed chan<- struct{}) {
	for {
		params := responses.ResponseNewParams{Model: harness.Model, Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(c.input(len(c.ids)))}}
		if len(c.ids) > 0 {
			params.PreviousResponseID = openai.String(c.ids[len(c.ids)-1])
		}
		stream := sdk.Responses.NewStreaming(ctx, params)
		for stream.Next() {
			if event := stream.Current(); event.Type == "response.completed" {
				c.ids = append(c.ids, event.Response.ID)
				completed <- struct{}{}
			}
		}
		if refusal, ok := errors.AsType[*openai.Error](stream.Err()); ok {
			t.Errorf("%s: %v", c.name, refusal)
		}
		if stream.Err() != nil {
			return
		}
	}
}

func TestDiskSurvivesCrashes(t *testing.T) {
	t.Parallel()
	gw := newRig(t, diskStore(t))
	clients := make([]crashClient, 8)
	for round := range 12 {
		ctx, cancel := context.WithCancel(t.Context())
		completed := make(chan struct{}, 1<<16)
		var group sync.WaitGroup
		for i := range clients {
			clients[i].name = fmt.Sprint("client ", i)
			group.Go(func() { clients[i].talk(ctx, t, gw.sdk(), completed) })
		}
		for range 5 + 3*round {
			harness.Receive(t, "a response", completed)
		}
		gw.Kill(t)
		cancel()
		group.Wait()
		gw.Restart(t)
	}

	for _, c := range clients {
		var inputs []string
		last := ""
		for turn, id := range c.ids {
			inputs, last = append(inputs, c.input(turn)), id
			harness.Equal(t, "text", gw.get(t, id).OK(t).Text(), "re: "+inputs[turn])
		}
		gw.say(t, last, "end")
		gw.wantPrompt(t, append(inputs, "end")...)
	}
}
