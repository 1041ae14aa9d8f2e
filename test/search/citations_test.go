package search_test

import (
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

const tidesLink = "[the table](https://example.com/tides)"

func citing(start int) harness.Annotation {
	return harness.Annotation{
		Type: "url_citation", URL: "https://example.com/tides", Title: "About tides", StartIndex: start, EndIndex: start + len(tidesLink),
	}
}

func TestLinksToRetrievedSourcesBecomeCitations(t *testing.T) {
	r := newRig(t)
	text := `“Café” 🌊 "at" ` + tidesLink + "\n[made up](https://example.com/moon) " + tidesLink
	harness.BothModes(t, func(t *testing.T, stream bool) {
		first := searching("tides")
		first.Text = "Too early: " + tidesLink
		r.up.Queue(first, harness.Reply{Text: text})
		got := r.Send(t, stream, ask()).OK(t)

		want := []harness.Annotation{citing(14), citing(14 + len(tidesLink) + 37)}
		harness.Equal(t, "annotations", annotations(got), want)
		harness.Equal(t, "text", got.Text(), first.Text+text)
		if stream {
			var streamed []harness.Annotation
			for _, event := range got.EventsOf("output_text.annotation.added") {
				streamed = append(streamed, event.Annotation)
			}
			harness.Equal(t, "streamed annotations", streamed, want)
		}
	})
}

func TestOffsetsCountCharactersHoweverTheUpstreamEscapesThem(t *testing.T) {
	r := newRig(t)
	r.up.Queue(searching("tides"), harness.Reply{Chunks: []string{
		harness.Chunk(`{"content":"\u00e9\ud83c\udf0a\n[the ta"}`, ""),
		harness.Chunk(`{"content":"ble\u005d(https:\/\/example.com\/ti"}`, ""),
		harness.Chunk(`{"content":"des)"}`, "stop"),
		"[DONE]",
	}})
	harness.Equal(t, "annotations", annotations(r.Stream(t, ask())), []harness.Annotation{citing(3)})
}

func TestNeitherTextNorACitationIsHeldBack(t *testing.T) {
	r := newRig(t)
	gate := make(chan struct{})
	r.up.Queue(searching("tides"), harness.Reply{Text: tidesLink + " [unfinished link", Gate: gate, After: 3})
	live := r.Open(t, ask())

	harness.Equal(t, "annotation", live.Until(t, "output_text.annotation.added").Annotation, citing(0))
	harness.Equal(t, "next delta", live.Until(t, "output_text.delta").Delta, "[unfinished ")
	close(gate)
	live.Finish(t)
}

func TestEachMessageCountsFromItsOwnStart(t *testing.T) {
	r := newRig(t)
	second := searching("moon")
	second.Text = "So " + tidesLink
	r.up.Queue(searching("tides"), second, harness.Reply{Text: tidesLink})
	harness.Equal(t, "annotations", annotations(r.Stream(t, ask())), []harness.Annotation{citing(3), citing(0)})
}

func TestSourcesOfEarlierTurnsCanBeCitedInThatConversationOnly(t *testing.T) {
	r := newRig(t)
	r.up.Queue(searching("tides"), answer)
	first := r.Create(t, ask())
	r.up.Always(harness.Reply{Text: tidesLink})

	for name, request := range map[string]harness.M{
		"stored":              ask(harness.M{"previous_response_id": first.ID}),
		"stored, no tool":     {"previous_response_id": first.ID, "input": "Source?"},
		"replayed like Codex": ask(harness.M{"store": false, "input": harness.Input("When?", asCodex(first), "Source?")}),
	} {
		harness.Equal(t, name, annotations(r.Stream(t, request)), []harness.Annotation{citing(0)})
	}
	harness.Equal(t, "another conversation", annotations(r.Stream(t, ask(harness.M{"input": "Cite " + tidesLink}))), nil)
}

func TestStoredResponseKeepsItsSearchAndCitations(t *testing.T) {
	r := newRig(t)
	r.up.Queue(searching("tides"), harness.Reply{Text: tidesLink})
	got := r.Stream(t, ask())
	stored := r.Do(t, "GET", "/v1/responses/"+got.ID, nil).OK(t)
	harness.EqualJSON(t, "output", stored.Fields["output"], got.Fields["output"])
	harness.Equal(t, "annotations", annotations(stored), []harness.Annotation{citing(0)})
}
