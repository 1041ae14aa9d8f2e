package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// Request is a chat request that reached an [Upstream].
type Request struct {
	Model    string    `json:"model"`
	Stream   bool      `json:"stream"`
	Messages []Message `json:"messages"`
	Tools    []Tool    `json:"tools"`

	// Fields holds every member of the body, as it was sent.
	Fields map[string]json.RawMessage `json:"-"`
	Body   string                     `json:"-"`
	Header http.Header                `json:"-"`
	URL    *url.URL                   `json:"-"`
	// Abandoned closes if the gateway hangs up while the reply is held back.
	Abandoned <-chan struct{} `json:"-"`
}

// Message is a chat message.
type Message struct {
	Role       string     `json:"role"`
	ToolCalls  []ToolCall `json:"tool_calls"`
	ToolCallID string     `json:"tool_call_id"`
	// Parts is the content. A plain string is one text part.
	Parts  []ChatPart                 `json:"-"`
	Fields map[string]json.RawMessage `json:"-"`
	Raw    string                     `json:"-"`
}

// ChatPart is a piece of a chat message's content.
type ChatPart struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	ImageURL struct {
		URL    string `json:"url"`
		Detail string `json:"detail"`
	} `json:"image_url"`
	File json.RawMessage `json:"file"`
}

// ToolCall is a call in an assistant message.
type ToolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
	ExtraContent json.RawMessage `json:"extra_content"`
}

// Tool is a function that a chat request declares.
type Tool struct {
	Type     string `json:"type"`
	Function struct {
		Name        string          `json:"name"`
		Description string          `json:"description"`
		Parameters  json.RawMessage `json:"parameters"`
		Strict      *bool           `json:"strict"`
	} `json:"function"`
}

func (r *Request) decode() error {
	return errors.Join(json.Unmarshal([]byte(r.Body), r), json.Unmarshal([]byte(r.Body), &r.Fields))
}

// UnmarshalJSON implements [json.Unmarshaler].
func (m *Message) UnmarshalJSON(data []byte) error {
	type plain Message
	m.Raw = string(data)
	if err := errors.Join(json.Unmarshal(data, (*plain)(m)), json.Unmarshal(data, &m.Fields)); err != nil {
		return err
	}
	switch content := m.Fields["content"]; {
	case content == nil:
		return nil
	case content[0] == '"':
		m.Parts = []ChatPart{{Type: "text"}}
		return json.Unmarshal(content, &m.Parts[0].Text)
	default:
		return json.Unmarshal(content, &m.Parts)
	}
}

// Text joins the message's text, with "<type>" for any other part.
func (m Message) Text() string {
	var text strings.Builder
	for _, part := range m.Parts {
		text.WriteString(part.Text)
		if part.Type != "text" {
			text.WriteString("<" + part.Type + ">")
		}
	}
	return text.String()
}

// String gives the message on one line: "user: Hi",
// "assistant: Looking. [call_1 ls {}]" or "tool call_1: a.txt".
func (m Message) String() string {
	pieces := []string{strings.TrimSpace(m.Role+" "+m.ToolCallID) + ":"}
	if text := m.Text(); text != "" {
		pieces = append(pieces, text)
	}
	for _, call := range m.ToolCalls {
		pieces = append(pieces, fmt.Sprintf("[%s %s %s]", call.ID, call.Function.Name, call.Function.Arguments))
	}
	return strings.Join(pieces, " ")
}

// Transcript gives each message as [Message.String] does.
func (r *Request) Transcript() (lines []string) {
	for _, message := range r.Messages {
		lines = append(lines, message.String())
	}
	return lines
}

// LastText is the text of the last message.
func (r *Request) LastText() string {
	if len(r.Messages) == 0 {
		return ""
	}
	return r.Messages[len(r.Messages)-1].Text()
}

// ToolNames lists the declared functions.
func (r *Request) ToolNames() (names []string) {
	for _, tool := range r.Tools {
		names = append(names, tool.Function.Name)
	}
	return names
}

// Key is the bearer token that the request carried.
func (r *Request) Key() string { return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") }

// Extends checks that the messages begin with those of earlier, byte for byte,
// which is what a provider's prompt cache needs.
func (r *Request) Extends(earlier *Request) error {
	for i, message := range earlier.Messages {
		if i >= len(r.Messages) {
			return fmt.Errorf("messages[%d] is gone: %s", i, clip(message.Raw))
		}
		if r.Messages[i].Raw != message.Raw {
			return fmt.Errorf("messages[%d] changed\nfrom %s\n  to %s", i, clip(message.Raw), clip(r.Messages[i].Raw))
		}
	}
	return nil
}
