package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

type request struct {
	Type         string          `json:"type,omitempty"`
	Model        string          `json:"model"`
	Instructions string          `json:"instructions,omitempty"`
	Input        []item          `json:"input"`
	Tools        []tool          `json:"tools,omitempty"`
	Stream       bool            `json:"stream,omitempty"`
	Store        *bool           `json:"store,omitempty"`
	PreviousID   string          `json:"previous_response_id,omitempty"`
	Background   bool            `json:"background,omitempty"`
	Reasoning    json.RawMessage `json:"reasoning,omitempty"`
}

type item struct {
	Type      string `json:"type"`
	Role      string `json:"role,omitempty"`
	Content   []part `json:"content,omitempty"`
	CallID    string `json:"call_id,omitempty"`
	Name      string `json:"name,omitempty"`
	Arguments string `json:"arguments,omitempty"`
	Output    string `json:"output,omitempty"`
	Summary   []part `json:"summary,omitzero"`
	Encrypted string `json:"encrypted_content,omitempty"`
}

type part struct {
	Type  string `json:"type"`
	Text  string `json:"text,omitempty"`
	Image string `json:"image_url,omitempty"`
}

type tool struct {
	Type        string          `json:"type"`
	Name        string          `json:"name,omitempty"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters,omitempty"`
}

func oneLine(stream bool) func() request {
	return func() request { return request{Input: []item{userMessage(prose(0, 60))}, Stream: stream} }
}

var webSearch = tool{Type: "web_search"}

func offering(declared ...tool) func() request {
	return func() request {
		r := oneLine(true)()
		r.Tools, r.Store = declared, new(false)
		return r
	}
}

func thinking() request {
	r := offering()()
	r.Reasoning = json.RawMessage(`{"summary":"auto"}`)
	return r
}

func inBackground() request {
	r := oneLine(true)()
	r.Background = true
	return r
}

// image has a data URL of about size bytes.
func image(size int) func() request {
	return func() request {
		pixels := make([]byte, base64.StdEncoding.DecodedLen(size))
		_, _ = rand.NewChaCha8([32]byte{}).Read(pixels)
		r := offering()()
		r.Input[0].Content = append(r.Input[0].Content, part{Type: "input_image", Image: "data:image/png;base64," + base64.StdEncoding.EncodeToString(pixels)})
		return r
	}
}

// storedTurn makes 3 KB together with an answer of 100 tokens.
func storedTurn() request {
	return request{Input: []item{userMessage(prose(0, 2400))}, Stream: true}
}

// agentTurn replays a history with store:false, as coding agents do.
func agentTurn(toolTurns int) func() request {
	return func() request {
		r := request{Instructions: prose(0, 11_000), Input: []item{userMessage(prose(0, 400))}, Tools: tools(16), Stream: true, Store: new(false)}
		for turn := range toolTurns {
			id := fmt.Sprintf("call_%06d", turn)
			r.Input = append(r.Input,
				item{Type: "message", Role: "assistant", Content: []part{{Type: "output_text", Text: prose(turn, 150)}}},
				item{Type: "function_call", CallID: id, Name: r.Tools[turn%len(r.Tools)].Name, Arguments: fmt.Sprintf(`{"path":"src/file%d.go","lines":80}`, turn)},
				item{Type: "function_call_output", CallID: id, Output: prose(turn, 3220)},
			)
		}
		return r
	}
}

func userMessage(text string) item {
	return item{Type: "message", Role: "user", Content: []part{{Type: "input_text", Text: text}}}
}

func tools(count int) (declared []tool) {
	schema := fmt.Sprintf(`{"type":"object","properties":{"path":{"type":"string","description":%s},`+
		`"lines":{"type":"integer","minimum":1}},"required":["path"],"additionalProperties":false}`, encode(prose(0, 100)))
	for i := range count {
		declared = append(declared, tool{"function", fmt.Sprintf("tool_%d", i), prose(i, 350), json.RawMessage(schema)})
	}
	return declared
}

// vocabulary has the newlines, quotes and non-ASCII text that make JSON costly.
var vocabulary = []string{
	"The", " handler", " reads", " each", " \"config\"", " value", " once", ",", " then", " returns", " it", ".\n",
	"\tif", " err", " !=", " nil", " {", " return", " naïve", " résumé", " }\n", " See", " 設定", " →", " line", " 42", " for", " more", ".\n\n",
}

func token(i int) string { return vocabulary[i%len(vocabulary)] }

// prose returns text of at least size bytes. Its order is random, or a
// compressor and the branch predictor would learn it.
func prose(seed, size int) string {
	random := rand.New(rand.NewPCG(uint64(seed), uint64(size)))
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(vocabulary[random.IntN(len(vocabulary))])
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

// compress ignores errors, since writing to memory has none.
func compress(encoding string, body []byte) []byte {
	switch encoding {
	case "gzip":
		var packed bytes.Buffer
		writer := gzip.NewWriter(&packed)
		_, _ = writer.Write(body)
		_ = writer.Close()
		return packed.Bytes()
	case "zstd":
		writer, _ := zstd.NewWriter(nil)
		return writer.EncodeAll(body, nil)
	}
	return body
}
