package stored

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/conversations"
	"github.com/openai/openai-go/v3/responses"
	"github.com/openai/openai-go/v3/shared"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

func (r *rig) newConversation(t *testing.T, texts ...string) string {
	t.Helper()
	var items []M
	for _, text := range texts {
		items = append(items, user(text))
	}
	return r.Do(t, "POST", "/v1/conversations", M{"items": items}).OK(t).ID
}

func (r *rig) itemsOf(t *testing.T, conversation string) page {
	t.Helper()
	return r.list(t, "/v1/conversations/"+conversation+"/items?order=asc&limit=100")
}

func wantNoConversation(t *testing.T, client harness.Client, id string) {
	t.Helper()
	body := M{"metadata": M{}, "items": []M{user("Hi")}}
	for _, call := range [][2]string{{"GET", ""}, {"POST", ""}, {"GET", "/items"}, {"POST", "/items"}, {"GET", "/items/msg_1"}, {"DELETE", "/items/msg_1"}, {"DELETE", ""}} {
		client.Do(t, call[0], "/v1/conversations/"+id+call[1], body).WantError(t, 404, "conversation_not_found", "")
	}
	client.Send(t, false, M{"input": "Hi", "conversation": id}).WantError(t, 404, "conversation_not_found", "conversation")
}

func TestConversationWithTheSDK(t *testing.T) {
	onEveryStore(t, func(t *testing.T, gw *rig) {
		ctx, sdk := t.Context(), gw.sdk()
		message := func(text string, role responses.EasyInputMessageRole) []responses.ResponseInputItemUnionParam {
			return []responses.ResponseInputItemUnionParam{responses.ResponseInputItemParamOfMessage(text, role)}
		}
		c := must(sdk.Conversations.New(ctx, conversations.ConversationNewParams{Metadata: shared.Metadata{"topic": "a"}, Items: message("one", "user")}))
		harness.EqualJSON(t, "retrieved", must(sdk.Conversations.Get(ctx, c.ID)).RawJSON(),
			M{"id": c.ID, "object": "conversation", "created_at": c.CreatedAt, "metadata": M{"topic": "a"}})
		updated := must(sdk.Conversations.Update(ctx, c.ID, conversations.ConversationUpdateParams{Metadata: shared.Metadata{"mood": "b"}}))
		harness.EqualJSON(t, "metadata", updated.JSON.Metadata.Raw(), M{"mood": "b"})
		added := must(sdk.Conversations.Items.New(ctx, c.ID, conversations.ItemNewParams{Items: message("re: one", "assistant")}))
		harness.Equal(t, "item", must(sdk.Conversations.Items.Get(ctx, c.ID, added.FirstID, conversations.ItemGetParams{})).RawJSON(), added.Data[0].RawJSON())

		for _, text := range []string{"two", "three"} {
			response := must(sdk.Responses.New(ctx, responses.ResponseNewParams{
				Model: harness.Model, Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(text)},
				Conversation: responses.ResponseNewParamsConversationUnion{OfString: openai.String(c.ID)},
			}))
			harness.Equal(t, "the response's conversation", response.Conversation.ID, c.ID)
		}
		gw.wantPrompt(t, "one", "two", "three")

		var texts, ids []string
		pager := sdk.Conversations.Items.ListAutoPaging(ctx, c.ID, conversations.ItemListParams{Limit: openai.Int(4)})
		for pager.Next() {
			texts, ids = append(texts, pager.Current().AsMessage().Content[0].Text), append(ids, pager.Current().ID)
		}
		harness.Equal(t, "items", texts, []string{"re: three", "three", "re: two", "two", "re: one", "one"})

		for _, id := range ids[2:4] {
			harness.Equal(t, "reply", must(sdk.Conversations.Items.Delete(ctx, c.ID, id)).ID, c.ID)
			gw.Do(t, "GET", "/v1/conversations/"+c.ID+"/items/"+id, nil).WantError(t, 404, "item_not_found", "")
		}
		gw.Stream(t, M{"input": "four", "conversation": M{"id": c.ID}})
		gw.wantPrompt(t, "one", "three", "four")

		harness.EqualJSON(t, "reply", must(sdk.Conversations.Delete(ctx, c.ID)).RawJSON(), M{"id": c.ID, "object": "conversation.deleted", "deleted": true})
		wantNoConversation(t, gw.Client, c.ID)
	})
}

func TestConversationCalls(t *testing.T) {
	t.Parallel()
	gw := newRig(t, "")
	id := gw.newConversation(t)
	send := func(input ...any) *harness.Result {
		return gw.Send(t, false, M{"input": harness.Input(input...), "conversation": id, "tools": []M{harness.Function("ls")}})
	}
	gw.up.Queue(harness.Reply{Calls: []harness.Call{{ID: "call_1", Name: "ls"}}})
	first := send("List.").OK(t)
	send("Never mind.").WantError(t, 400, "", "")
	send(harness.FunctionOutput("call_2", "a.txt")).WantError(t, 400, "", "")
	gw.up.Queue(harness.Failure(400, "No."))
	send(harness.FunctionOutput("call_1", "a.txt")).WantError(t, 400, "", "")
	harness.Equal(t, "items after three failures", len(gw.itemsOf(t, id).Data), 2)

	send(harness.FunctionOutput("call_1", "a.txt")).OK(t)
	harness.Equal(t, "prompt", gw.up.Last(t).Transcript(), []string{"user: List.", "assistant: [call_1 ls {}]", "tool call_1: a.txt"})
	send(harness.FunctionOutput("call_1", "again")).WantError(t, 400, "", "")

	// Its entry lacks the conversation's earlier items.
	gw.Send(t, false, M{"input": "Hi", "previous_response_id": first.ID}).WantError(t, 400, "", "previous_response_id")
	gw.Send(t, false, M{"input": "Hi", "previous_response_id": gw.say(t, "", "Hi"), "conversation": id}).WantError(t, 400, "", "")
}

func TestConversationRequests(t *testing.T) {
	t.Parallel()
	gw := newRig(t, "limits {\nmax_body 64KiB\n}")
	for _, body := range []any{nil, `{}`, `{"items":null,"metadata":null,"safety_identifier":"u"}`} {
		harness.EqualJSON(t, "metadata", gw.Do(t, "POST", "/v1/conversations", body).OK(t).Fields["metadata"], `{}`)
	}
	id := gw.newConversation(t, "one")
	path := "/v1/conversations/" + id
	gw.Do(t, "POST", path, `{"metadata":{"a":"b"}}`).OK(t)
	harness.EqualJSON(t, "metadata left out", gw.Do(t, "POST", path, `{}`).OK(t).Fields["metadata"], `{"a":"b"}`)
	harness.EqualJSON(t, "metadata cleared", gw.Do(t, "POST", path, `{"metadata":null}`).OK(t).Fields["metadata"], `{}`)

	for body, param := range map[string]string{
		`{}`:                                    "items",
		`{"items":"Hi"}`:                        "items",
		`{"items":[{"role":"x","content":""}]}`: "items[0].role",
		`{"items":[{"type":"compaction_trigger"}]}`: "items[0].type",
		`{"items":[`: "",
	} {
		gw.Do(t, "POST", path+"/items", body).WantError(t, 400, "", param)
	}
	gw.Do(t, "POST", path, `{"metadata":{"a":1}}`).WantError(t, 400, "", "metadata.a")
	gw.Do(t, "POST", path+"/items", M{"items": []M{user(strings.Repeat("x", 65<<10))}}).WantError(t, 413, "", "")
	gw.Do(t, "POST", path+"/items", M{"items": []M{user("lost"), reference("msg_unknown")}}).WantError(t, 404, "item_not_found", "items[1].id")

	large := reference(gw.Create(t, M{"input": strings.Repeat("x", 40<<10)}).Output[0].ID)
	gw.Do(t, "POST", path+"/items", M{"items": []M{large, large}}).WantError(t, 413, "request_too_large", "")

	elsewhere := gw.Create(t, M{"input": "two"}).Output[0].ID
	gw.Do(t, "POST", path+"/items", M{"items": []M{reference(elsewhere)}}).OK(t)
	harness.Equal(t, "items", gw.itemsOf(t, id).texts(), []string{"one", "re: two"})
}

func TestConversationWritersLoseNothing(t *testing.T) {
	onEveryStore(t, func(t *testing.T, gw *rig) { testWriters(t, gw, gw) })
}

// testWriters has all turns read the conversation before any of them writes.
func testWriters(t *testing.T, nodes ...*rig) {
	const writers = 12
	id, up, gate := nodes[0].newConversation(t), nodes[0].up, make(chan struct{})
	up.Handle(func(r *harness.Request) harness.Reply { return harness.Reply{Text: "re: " + r.LastText(), Gate: gate} })
	earlier := up.Count()
	var group sync.WaitGroup
	for i := range writers {
		group.Go(func() {
			got := nodes[i%len(nodes)].Send(t, false, M{"input": strconv.Itoa(i), "conversation": id})
			harness.Equal(t, "status", got.HTTPStatus, 200)
		})
	}
	up.Await(t, earlier+writers)
	close(gate)
	group.Wait()

	seen := map[string]bool{}
	for pair := range slices.Chunk(nodes[0].itemsOf(t, id).texts(), 2) {
		harness.Equal(t, "a turn's items", pair, []string{pair[0], "re: " + pair[0]})
		seen[pair[0]] = true
	}
	harness.Equal(t, "turns", len(seen), writers)
}
