package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
)

type request struct {
	Model        string `json:"model"`
	Instructions string `json:"instructions,omitempty"`
	Input        []item `json:"input"`
	Tools        []tool `json:"tools,omitempty"`
	Stream       bool   `json:"stream,omitempty"`
	Store        *bool  `json:"store,omitempty"`
	PreviousID   string `json:"previous_response_id,omitempty"`
}

type item struct {
	Type      string `json:"type"`
	Role      string `json:"role,omitempty"`
	Content   []part `json:"content,omitempty"`
	CallID    string `json:"call_id,omitempty"`
	Name      string `json:"name,omitempty"`
	Arguments string `json:"arguments,omitempty"`
	Output    string `json:"output,omitempty"`
}

type part struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

type tool struct {
	Type        string          `json:"type"`
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"parameters"`
}

func oneLine(stream bool) func() request {
	return func() request { return request{Input: []item{userMessage(prose(60))}, Stream: stream} }
}

// storedTurn makes 3 KB together with an answer of 100 tokens.
func storedTurn() request {
	return request{Input: []item{userMessage(prose(2400))}, Stream: true}
}

// agentTurn replays a history with store:false, as coding agents do.
func agentTurn(toolTurns int) func() request {
	return func() request {
		r := request{Instructions: prose(11_000), Input: []item{userMessage(prose(400))}, Tools: tools(16), Stream: true, Store: new(false)}
		for turn := range toolTurns {
			id := fmt.Sprintf("call_%06d", turn)
			r.Input = append(r.Input,
				item{Type: "message", Role: "assistant", Content: []part{{"output_text", prose(150)}}},
				item{Type: "function_call", CallID: id, Name: r.Tools[turn%len(r.Tools)].Name, Arguments: fmt.Sprintf(`{"path":"src/file%d.go","lines":80}`, turn)},
				item{Type: "function_call_output", CallID: id, Output: prose(3220)},
			)
		}
		return r
	}
}

func userMessage(text string) item {
	return item{Type: "message", Role: "user", Content: []part{{"input_text", text}}}
}

func tools(count int) (declared []tool) {
	schema := fmt.Sprintf(`{"type":"object","properties":{"path":{"type":"string","description":%s},`+
		`"lines":{"type":"integer","minimum":1}},"required":["path"],"additionalProperties":false}`, encode(prose(100)))
	for i := range count {
		declared = append(declared, tool{"function", fmt.Sprintf("tool_%d", i), prose(350), json.RawMessage(schema)})
	}
	return declared
}

// vocabulary has the newlines, quotes and non-ASCII text that make JSON costly.
var vocabulary = []string{
	"The", " handler", " reads", " each", " \"config\"", " value", " once", ",", " then", " returns", " it", ".\n",
	"\tif", " err", " !=", " nil", " {", " return", " naïve", " résumé", " }\n", " See", " 設定", " →", " line", " 42", " for", " more", ".\n\n",
}

func token(i int) string { return vocabulary[i%len(vocabulary)] }

// prose returns text of at least size bytes.
func prose(size int) string {
	var text strings.Builder
	for i := 0; text.Len() < size; i++ {
		text.WriteString(token(i))
	}
	return text.String()
}

func encode(v any) []byte {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(err)
	}
	return bytes.TrimSpace(buf.Bytes())
}
