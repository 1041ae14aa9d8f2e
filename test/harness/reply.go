package harness

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
)

// Reply scripts one answer of an [Upstream]. It is streamed if the request
// asks: reasoning and text a word to a chunk, then each call as its name and two
// halves of its arguments, then the finish reason, the usage and [DONE].
type Reply struct {
	Reasoning string
	Text      string
	Calls     []Call
	// Finish defaults to "tool_calls" with calls and "stop" without.
	Finish string
	// Usage, as for [JSON], defaults to 10 prompt and 5 completion tokens.
	Usage any
	// Whole answers in one JSON body even if a stream was asked for.
	Whole bool

	// Chunks, if set, is the data of each SSE event, with nothing added.
	Chunks []string
	// Body, if it or Status is set, is the whole reply.
	Body   string
	Status int
	Header http.Header

	// Gate, if set, holds the reply back until it is closed.
	Gate <-chan struct{}
	// Cut breaks the connection, once past any Gate.
	Cut bool
	// After is how many chunks precede Gate and Cut. At zero the headers do
	// not either. A reply in one body is always held or cut before its headers.
	After int
}

// Call is a tool call by the model.
type Call struct {
	// ID defaults to a new one.
	ID   string
	Name string
	// Arguments defaults to {}.
	Arguments string
}

// Calling is a reply with one call.
func Calling(name, arguments string) Reply {
	return Reply{Calls: []Call{{Name: name, Arguments: arguments}}}
}

// Failure is an error reply in OpenAI's form.
func Failure(status int, message string) Reply {
	return Reply{Status: status, Body: string(JSON(M{"error": M{"message": message, "type": "upstream_error"}}))}
}

// Tokens is a value for [Reply.Usage].
func Tokens(prompt, completion int) M {
	return M{"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
}

// Chunk is an element of [Reply.Chunks], with a delta given as for [JSON] and
// a finish reason that may be empty.
func Chunk(delta any, finish string) string {
	choice := M{"index": 0, "delta": JSON(delta), "finish_reason": nil}
	if finish != "" {
		choice["finish_reason"] = finish
	}
	return completion("chat.completion.chunk", []M{choice}, nil)
}

func completion(object string, choices []M, usage any) string {
	return string(JSON(M{"id": "chatcmpl-1", "object": object, "created": 1, "model": "upstream-model", "choices": choices, "usage": JSON(usage)}))
}

// write reports whether the gateway stayed for the whole reply.
func (r Reply) write(ctx context.Context, w http.ResponseWriter, request *Request) bool {
	contentType, pieces := r.render(request)
	w.Header().Set("Content-Type", contentType)
	maps.Copy(w.Header(), r.Header)
	after := min(r.After, len(pieces))
	if contentType != eventStream {
		after = 0
	}
	for i := 0; ; i++ {
		if i == after && !r.interrupt(ctx) {
			return false
		}
		if i == 0 {
			w.WriteHeader(cmp.Or(r.Status, http.StatusOK))
		}
		if i == len(pieces) {
			return true
		}
		if _, err := io.WriteString(w, pieces[i]); err != nil || http.NewResponseController(w).Flush() != nil {
			return false
		}
	}
}

func (r Reply) interrupt(ctx context.Context) bool {
	if r.Gate != nil {
		select {
		case <-r.Gate:
		case <-ctx.Done():
			return false
		}
	}
	if r.Cut {
		panic(http.ErrAbortHandler)
	}
	return true
}

const eventStream = "text/event-stream"

var callCount atomic.Int64

func (r Reply) render(request *Request) (contentType string, pieces []string) {
	r.Calls = slices.Clone(r.Calls)
	for i, call := range r.Calls {
		r.Calls[i].ID = cmp.Or(call.ID, fmt.Sprintf("call_auto%d", callCount.Add(1)))
		r.Calls[i].Arguments = cmp.Or(call.Arguments, "{}")
		r.Finish = cmp.Or(r.Finish, "tool_calls")
	}
	r.Finish = cmp.Or(r.Finish, "stop")
	if r.Usage == nil {
		r.Usage = Tokens(10, 5)
	}
	switch {
	case r.Chunks != nil:
	case r.Body != "" || r.Status != 0:
		return "application/json", []string{r.Body}
	case r.Whole || !request.Stream:
		return "application/json", []string{r.whole()}
	default:
		r.Chunks = r.chunks()
	}
	for _, chunk := range r.Chunks {
		pieces = append(pieces, "data: "+chunk+"\n\n")
	}
	return eventStream, pieces
}

func (r Reply) whole() string {
	message := M{"role": "assistant", "content": nil}
	if r.Text != "" {
		message["content"] = r.Text
	}
	if r.Reasoning != "" {
		message["reasoning_content"] = r.Reasoning
	}
	var calls []M
	for _, call := range r.Calls {
		calls = append(calls, M{"id": call.ID, "type": "function", "function": M{"name": call.Name, "arguments": call.Arguments}})
		message["tool_calls"] = calls
	}
	return completion("chat.completion", []M{{"index": 0, "message": message, "finish_reason": r.Finish}}, r.Usage)
}

func (r Reply) chunks() (chunks []string) {
	add := func(delta M) {
		if len(chunks) == 0 {
			delta["role"] = "assistant"
		}
		chunks = append(chunks, Chunk(delta, ""))
	}
	for _, word := range words(r.Reasoning) {
		add(M{"reasoning_content": word})
	}
	for _, word := range words(r.Text) {
		add(M{"content": word})
	}
	for i, call := range r.Calls {
		add(M{"tool_calls": []M{{"index": i, "id": call.ID, "type": "function", "function": M{"name": call.Name, "arguments": ""}}}})
		arguments := []rune(call.Arguments)
		for half := range slices.Chunk(arguments, (len(arguments)+1)/2) {
			add(M{"tool_calls": []M{{"index": i, "function": M{"arguments": string(half)}}}})
		}
	}
	return append(chunks, Chunk(M{}, r.Finish), completion("chat.completion.chunk", []M{}, r.Usage), "[DONE]")
}

func words(text string) []string {
	return slices.DeleteFunc(strings.SplitAfter(text, " "), func(word string) bool { return word == "" })
}
