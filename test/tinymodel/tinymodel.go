// Package tinymodel writes a GGUF model small enough for any test, so that a
// real llama-server or ollama can be the upstream.
//
// The model ignores its prompt and emits random letters, so its text means
// nothing. The streams, usage figures and errors around that text are the real
// server's, and so are the tool calls that a server's grammar forces out of it.
// One character of a prompt is about one token.
package tinymodel

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"unicode"
)

// ContextLength is the context, in tokens, that the model claims to be trained for.
const ContextLength = 65536

// width is the size of the embedding and of every hidden layer.
const width = 32

// chatTemplate is ChatML with Hermes-style tool calls, which servers recognize.
// No newline follows <tool_call>, so that token alone commits the model to a call.
const chatTemplate = `{% if tools %}<|im_start|>system
<tools>
{% for tool in tools %}{{ tool | tojson }}
{% endfor %}</tools>
To use a tool, write <tool_call>{"name": <function-name>, "arguments": <args-json-object>}</tool_call><|im_end|>
{% endif %}{% for message in messages %}<|im_start|>{{ message.role }}
{% if message.content %}{{ message.content }}{% endif %}{% if message.tool_calls %}{% for call in message.tool_calls %}<tool_call>{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}</tool_call>{% endfor %}{% endif %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}`

// Token types, as GGUF numbers them.
const (
	normalToken      int32 = 1
	unknownToken     int32 = 2
	controlToken     int32 = 3
	userDefinedToken int32 = 4
	byteToken        int32 = 6
)

// The logits that tokens get at every position.
const (
	never  float32 = -50
	seldom float32 = -4
	usual  float32 = 0
	often  float32 = 2
)

type token struct {
	text  string
	kind  int32
	logit float32
}

// endOfTurn is the index of <|im_end|> in the vocabulary.
const endOfTurn uint32 = 2

func vocabulary() []token {
	tokens := []token{
		{"<unk>", unknownToken, never},
		{"<s>", controlToken, never},
		{"<|im_end|>", controlToken, often},
		{"<|im_start|>", controlToken, never},
		{"<tool_call>", userDefinedToken, often},
		{"</tool_call>", userDefinedToken, usual},
		{"▁", normalToken, usual}, // SentencePiece's space
	}
	for b := range 256 {
		logit := never
		if b == '\n' {
			logit = often
		}
		tokens = append(tokens, token{fmt.Sprintf("<0x%02X>", b), byteToken, logit})
	}
	for r := '!'; r <= '~'; r++ {
		logit := seldom
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			logit = usual
		}
		tokens = append(tokens, token{string(r), normalToken, logit})
	}
	return tokens
}

// Write puts the model in a temporary folder and returns the file's path.
func Write(t testing.TB) string {
	t.Helper()
	tokens := vocabulary()
	path := filepath.Join(t.TempDir(), "tiny.gguf")
	if err := os.WriteFile(path, encode(metadata(tokens), tensors(tokens)), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func metadata(tokens []token) []property {
	texts, kinds := make([]string, len(tokens)), make([]int32, len(tokens))
	for i, token := range tokens {
		texts[i], kinds[i] = token.text, token.kind
	}
	return []property{
		{"general.architecture", "llama"},
		{"llama.block_count", uint32(1)},
		{"llama.context_length", uint32(ContextLength)},
		{"llama.embedding_length", uint32(width)},
		{"llama.feed_forward_length", uint32(width)},
		{"llama.attention.head_count", uint32(1)},
		{"llama.attention.head_count_kv", uint32(1)},
		{"llama.attention.layer_norm_rms_epsilon", float32(1e-6)},
		{"tokenizer.chat_template", chatTemplate},
		{"tokenizer.ggml.model", "llama"},
		{"tokenizer.ggml.add_space_prefix", false},
		{"tokenizer.ggml.eos_token_id", endOfTurn},
		{"tokenizer.ggml.tokens", texts},
		{"tokenizer.ggml.token_type", kinds},
		{"tokenizer.ggml.scores", make([]float32, len(tokens))},
	}
}

// tensors embeds every token as all ones and gives the only block zero weights.
// The output layer therefore always sees ones, and a token's logit is the sum
// of its row.
func tensors(tokens []token) []tensor {
	ones := slices.Repeat([]float32{1}, width)
	output := make([]float32, len(tokens)*width)
	for i, token := range tokens {
		output[i*width] = token.logit
	}
	all := []tensor{
		{"token_embd.weight", slices.Repeat(ones, len(tokens))},
		{"blk.0.attn_norm.weight", ones},
		{"blk.0.ffn_norm.weight", ones},
		{"output_norm.weight", ones},
		{"output.weight", output},
	}
	for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_gate", "ffn_down"} {
		all = append(all, tensor{"blk.0." + name + ".weight", make([]float32, width*width)})
	}
	return all
}
