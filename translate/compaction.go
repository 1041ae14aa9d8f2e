package translate

import (
	"bytes"
	"slices"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/chat"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/rawjson"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/responses"
)

var (
	compactionRequest = rawjson.Text("Write a summary of this conversation for the assistant who will continue it. " +
		"That assistant will see the user's messages and your summary, but none of your replies, tool calls or tool results. " +
		"Cover the goal, what has been done and found, the decisions made, and what remains. " +
		"Keep exact names, paths, addresses and values. Call no tools, and reply with the summary alone.")
	compactionLead = rawjson.Text("The conversation so far was compacted. This summary stands for the assistant's work in it:")
)

// addCompaction adds a summary. A client drops what it summarises, but a stored
// context still has that, up to the trigger, so there it is dropped here.
func (h *history) addCompaction(it *responses.Item) *rawjson.Error {
	s, err := openState(h.sealer, it.Encrypted)
	if err != nil || len(s.summary) == 0 {
		return &rawjson.Error{
			Path: "encrypted_content", Code: "invalid_encrypted_content",
			Message: "this compaction was made by another server, for another user, or under a seal_key that is gone",
		}
	}
	if h.triggered {
		h.entries = slices.DeleteFunc(h.entries, func(e entry) bool {
			return e.role == chat.Assistant || bytes.Equal(e.parts[0].Text, compactionLead)
		})
		h.open, h.triggered = nil, false
	}
	h.addMessage(chat.User, []chat.Part{{Text: compactionLead}, {Text: s.summary}})
	return nil
}

// Compact adds to the stream the one item of a compaction, given the draft in
// which the model wrote its summary.
func (p *Prompt) Compact(s *Stream, draft *responses.Response) error {
	summary := p.history.textOf(draft.Output)
	if summary.IsBlank() {
		return badReply("The model wrote no summary to compact the conversation with.")
	}
	sealed := state{summary: summary}
	s.addWhole(responses.Item{Type: responses.Compaction, Encrypted: sealed.seal(p.history.sealer)})
	return nil
}

// textOf joins the text of the messages among items.
func (h *history) textOf(items []responses.Item) rawjson.Text {
	var parts []chat.Part
	for i := range items {
		if items[i].Type == responses.Message {
			parts = append(parts, h.chatParts(items[i].Content)...)
		}
	}
	return joinParts(parts)
}
