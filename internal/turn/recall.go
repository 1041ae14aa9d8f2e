package turn

import (
	"context"
	"errors"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/continuation"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/responses"
)

// recallSearches is for clients that replay searches without the reasoning item
// that seals their results. If the response was stored, its copy of that state
// is put on the round's last search. If not, the replay makes do without.
func (t *Turn) recallSearches(ctx context.Context) {
	input := t.request.Input
	var outputs map[string][]responses.Item
	for i := range input {
		if input[i].Type != responses.WebSearchCall || stateFollows(input[i:]) {
			continue
		}
		id, index, ours := responses.ResponseIDOf(input[i].ID)
		if !ours {
			continue
		}
		if outputs == nil {
			outputs = map[string][]responses.Item{}
		}
		output, loaded := outputs[id]
		if !loaded {
			entry, err := t.caller.Store.Load(ctx, t.caller.Owner, id)
			if err == nil {
				output = entry.Response().Output
			} else if !errors.Is(err, continuation.ErrNotFound) {
				return
			}
			outputs[id] = output
		}
		if index+1 < len(output) && output[index].ID == input[i].ID && output[index+1].Type == responses.Reasoning {
			input[i].Encrypted = output[index+1].Encrypted
		}
	}
}

// stateFollows reports whether the searches that items begin with end in their state.
func stateFollows(items []responses.Item) bool {
	const longestRound = 64
	for i := range items[:min(len(items), longestRound)] {
		if it := &items[i]; it.Type != responses.WebSearchCall {
			return it.Type == responses.Reasoning && len(it.Summary) == 0 && it.Encrypted != nil
		}
	}
	return false
}
