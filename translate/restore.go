package translate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/chat"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/rawjson"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/responses"
)

// This file rebuilds what the model saw but a replay lacks: reasoning, search
// results, and the borders between the rounds of one response.

// addState takes what an item has sealed, if anything.
func (h *history) addState(it *responses.Item) {
	if len(it.Encrypted) == 0 {
		return
	}
	s, err := openState(h.sealer, it.Encrypted)
	if err != nil {
		h.unopened++
		return
	}
	if slices.ContainsFunc(s.calls, func(c sealedCall) bool { return h.restored[c.itemID] }) {
		return // both the client and the store had it
	}
	if len(s.reasoning) > 0 {
		h.endGuessedRound()
	}
	reply := h.reply()
	reply.states = append(reply.states, s)
	h.restoreSearches(reply, s)
	if s.closed {
		h.closeRound(reply, s)
	}
}

// restoreSearches puts a round's searches in place of those guessed from items.
func (h *history) restoreSearches(reply *entry, s *state) {
	known := len(reply.calls)
	for _, sealed := range s.calls {
		if sealed.action == "" {
			continue
		}
		if h.restored == nil {
			h.restored = map[string]bool{}
		}
		h.restored[sealed.itemID] = true
		h.sources = append(h.sources, sealed.sources...)
		reply.calls = append(reply.calls, &call{
			id: sealed.id, tool: toolKey{name: sealed.action, hosted: true},
			arguments: sealed.arguments, answered: true, result: textParts(sealed.result),
		})
	}
	if len(reply.calls) > known {
		reply.calls = slices.DeleteFunc(reply.calls, func(c *call) bool { return c.guessed && h.restored[c.id] })
	}
}

// closeRound ends a turn that only searched. Its sealed text is preferred to an
// equal one from the client, which may be escaped differently.
func (h *history) closeRound(reply *entry, s *state) {
	text := s.text.String()
	if len(reply.parts) == 0 && text != "" {
		h.owed = append(h.owed, text)
	}
	if len(reply.parts) == 0 || joinParts(reply.parts).String() == text {
		reply.parts = textParts(s.text)
	}
	h.replying = false
}

// withoutOwed drops the earlier rounds' text from the start of a merged message.
func (h *history) withoutOwed(parts []chat.Part) []chat.Part {
	if len(h.owed) == 0 || len(parts) == 0 {
		return parts
	}
	owed := strings.Join(h.owed, "\n")
	h.owed = nil
	rest, matched := parts[0].Text.CutPrefix(owed + "\n")
	if matched < len(owed) || matched == len(owed) && len(rest) > 0 {
		return parts
	}
	return append(textParts(rest), parts[1:]...)
}

// addSearch rebuilds a search from its item. Its state, if that follows, will
// replace it.
func (h *history) addSearch(it *responses.Item) {
	if h.restored[it.ID] {
		return
	}
	action := it.Search
	c := &call{id: it.ID, tool: toolKey{name: responses.ActionSearch, hosted: true}, answered: true, guessed: true}
	arguments := new(rawjson.Writer).Raw("{")
	if action.Type == responses.ActionSearch {
		arguments.OptionalString("query", action.Query)
	} else {
		c.tool.name = responses.ActionOpenPage
		arguments.OptionalString("url", action.URL)
	}
	c.arguments = rawjson.Escape(string(arguments.Raw("}").Buf))
	c.result = textParts(rawjson.Escape(guessedResult(it)))
	c.id = cmp.Or(c.id, "ws_"+shortHash(string(c.arguments), 16))
	h.sources = append(h.sources, action.Sources...)
	reply := h.reply()
	reply.calls = append(reply.calls, c)
	h.addState(it) // the store may have supplied the state
}

func guessedResult(it *responses.Item) string {
	switch {
	case it.Status == responses.Failed:
		return "The search failed."
	case it.Status != responses.Completed && it.Status != "":
		return "The search did not finish."
	case len(it.Search.Sources) == 0:
		return "The text that this call returned is no longer available."
	}
	var text strings.Builder
	text.WriteString("The text of these results is no longer available. Their addresses were:")
	for _, source := range it.Search.Sources {
		text.WriteString("\n" + source.URL)
	}
	return text.String()
}

// endGuessedRound starts a new turn after a search with no state: what the model
// says next, it said with the results in hand.
func (h *history) endGuessedRound() {
	if !h.replying {
		return
	}
	if calls := h.reply().calls; len(calls) > 0 && calls[len(calls)-1].guessed {
		h.replying = false
	}
}
