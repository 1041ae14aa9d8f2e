package turn

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/continuation"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/responses"
)

// loadContext reads what the request refers to.
func (t *Turn) loadContext(ctx context.Context) (before translate.Context, err error) {
	q := t.request
	if t.storing || q.ConversationID != "" {
		if err := t.caller.Store.Ready(ctx); err != nil {
			return before, StoreError(err)
		}
	}
	if q.PreviousID != "" {
		before, err = t.loadPrevious(ctx)
	} else if q.ConversationID != "" {
		before, err = t.loadConversation(ctx)
	}
	if err != nil {
		return before, err
	}
	before.Storing = t.storing
	return before, t.caller.ResolveReferences(ctx, "input", q.Input)
}

func (t *Turn) loadPrevious(ctx context.Context) (before translate.Context, err error) {
	const param = "previous_response_id"
	q, memory := t.request, t.caller.Memory
	if memory != nil && memory.Last != nil && memory.Last.ID() == q.PreviousID {
		t.parent = memory.Last
	} else if t.parent, err = t.caller.Store.Load(ctx, t.caller.Owner, q.PreviousID); errors.Is(err, continuation.ErrNotFound) {
		missing := NotFound(param, "response", q.PreviousID)
		if memory != nil {
			missing.Status, missing.Code = http.StatusBadRequest, "previous_response_not_found"
		}
		return before, missing
	} else if err != nil {
		return before, StoreError(err)
	}

	switch status := t.parent.Status(); {
	case status != responses.Completed && status != responses.Incomplete:
		return before, responses.Invalid(param, "invalid_value", "a response that is %s cannot be continued", status)
	case t.parent.Conversation() != "":
		return before, responses.Invalid(param, "invalid_value", "that response is part of a conversation; continue it with 'conversation'")
	case !strings.EqualFold(t.parent.Model(), q.Model) && !q.AsksForCompaction():
		return before, responses.Invalid("model", "model_mismatch", "the previous response was made by %q, and can be continued only by it", t.parent.Model())
	}
	open := map[string]bool{}
	for _, id := range t.parent.OpenCalls() {
		open[id] = true
	}
	return translate.Context{Items: t.parent.History(), Open: open}, nil
}

func (t *Turn) loadConversation(ctx context.Context) (before translate.Context, err error) {
	items, err := t.caller.Store.ConversationItems(ctx, t.caller.Owner, t.request.ConversationID)
	if errors.Is(err, continuation.ErrNotFound) {
		return before, NotFound("conversation", "conversation", t.request.ConversationID)
	} else if err != nil {
		return before, StoreError(err)
	}
	open := map[string]bool{}
	for i := range items {
		if items[i].IsCall() {
			open[items[i].CallID] = items[i].Status != responses.Incomplete
		}
	}
	return translate.Context{Items: [][]responses.Item{items}, Open: open}, nil
}

// ResolveReferences puts the stored item in place of each item_reference in the
// list that a request has under param.
func (c Caller) ResolveReferences(ctx context.Context, param string, input []responses.Item) error {
	var ids []string
	var places []int
	for i := range input {
		if input[i].Type == responses.ItemReference {
			ids, places = append(ids, input[i].ID), append(places, i)
		}
	}
	if ids == nil {
		return nil
	}
	items, err := c.Store.Items(ctx, c.Owner, ids)
	if missing, ok := errors.AsType[*continuation.MissingItemError](err); ok {
		return NotFound(fmt.Sprintf("%s[%d].id", param, places[missing.Index]), "item", ids[missing.Index])
	} else if err != nil {
		return StoreError(err)
	}
	for i, place := range places {
		input[place] = items[i]
	}
	return nil
}

// keep makes a settled response readable and continuable. It goes on if the
// client leaves, since the client may have seen the response's ids.
func (t *Turn) keep(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	// A client that polls goes on as soon as the response is saved. Any other waits
	// for both writes, and after a fault must find its conversation as it was.
	if t.request.Background {
		if err := t.addToConversation(ctx); err != nil {
			return err
		}
		_, err := t.save(ctx)
		return err
	}
	entry, err := t.save(ctx)
	if err != nil || t.response.Status == responses.Failed {
		return err
	}
	if err := t.addToConversation(ctx); err != nil {
		return err
	}
	if memory := t.caller.Memory; memory != nil {
		if entry == nil {
			entry = continuation.Unsaved(t.Record())
		}
		*memory = Memory{Last: entry, Length: int(entry.Size())}
	}
	return nil
}

// save returns nil for a response that is not to be stored.
func (t *Turn) save(ctx context.Context) (*continuation.Entry, error) {
	if !t.storing {
		return nil, nil
	}
	parent, record := t.Record()
	entry, err := t.caller.Store.Save(ctx, t.caller.Owner, parent, record)
	if err != nil {
		return nil, StoreError(err)
	}
	return entry, nil
}

func (t *Turn) addToConversation(ctx context.Context) error {
	id := t.request.ConversationID
	if id == "" {
		return nil
	}
	_, err := t.caller.Store.AppendToConversation(ctx, t.caller.Owner, id, t.conversationItems())
	if errors.Is(err, continuation.ErrNotFound) {
		return NotFound("conversation", "conversation", id)
	} else if err != nil {
		return StoreError(err)
	}
	return nil
}

// conversationItems marks the calls of an incomplete response, which are not open.
func (t *Turn) conversationItems() []responses.Item {
	items := slices.Concat(t.request.Input, t.response.Output)
	for i := len(t.request.Input); i < len(items); i++ {
		if items[i].IsCall() {
			items[i].Status = t.response.Status
		}
	}
	return items
}

// NotFound is the error for an id that is unknown, expired or someone else's.
// kind is response, item or conversation.
func NotFound(param, kind, id string) *responses.Error {
	return &responses.Error{
		Status: http.StatusNotFound, Code: kind + "_not_found", Param: param, Final: true,
		Message: fmt.Sprintf("No %s was found with the id %.80q. It may have expired, or not have been stored.", kind, id),
	}
}

// StoreError words a fault of the store for the client.
func StoreError(err error) *responses.Error {
	switch {
	case errors.Is(err, continuation.ErrTooLarge):
		tooLarge := responses.Invalid("store", "too_large_to_store", "the context is larger than this server's store; send store:false, or start anew")
		tooLarge.Status = http.StatusRequestEntityTooLarge
		return tooLarge
	case errors.Is(err, continuation.ErrEnded):
		return &responses.Error{Status: http.StatusConflict, Code: "cancelled", Message: "The response was cancelled.", Final: true}
	case errors.Is(err, continuation.ErrUnavailable):
		return &responses.Error{
			Status: http.StatusServiceUnavailable, Code: "store_unavailable", RetryAfter: time.Second, Cause: err,
			Message: "This server's store is unavailable. Requests with store:false that refer to nothing stored still work.",
		}
	}
	return responses.AsError(err)
}
