package main

import (
	"fmt"
	"strings"
	"time"
)

// Every answer begins and ends with these, so that a client can tell when it
// started and that all of it came.
const (
	firstToken = "STARTOFANSWER"
	lastToken  = "ENDOFANSWER"
)

// reply describes the upstream's answer.
type reply struct {
	// thoughts are tokens of reasoning, which precede the others.
	thoughts, tokens int
	// pace is the time between tokens. At zero they come as fast as they can.
	pace time.Duration
	// call makes the tokens the argument of a function of this name.
	call string
	// searches, if set, makes a round before the answer, with a search that takes
	// each of these times.
	searches []time.Duration
	// citeEvery makes every nth token a link to a search result.
	citeEvery int
}

// script is a reply in its wire forms.
type script struct {
	reply
	searchRound, answer [][]byte
	whole               []byte
}

const (
	envelope = `{"id":"chatcmpl-8f14e45fceea167a5a36dedd","object":"chat.completion%s","created":1700000000,"model":"bench",%s}`
	choice   = `"choices":[{"index":0,"delta":{%s},"logprobs":null,"finish_reason":%s}]`
	newCall  = `"tool_calls":[{"index":%d,"id":"call_%[1]d","type":"function","function":{"name":%q,"arguments":%s}}]`
	moreCall = `"tool_calls":[{"index":0,"function":{"arguments":%s}}]`
)

func (r reply) script() *script {
	var searches, deltas []string
	for i, wait := range r.searches {
		searches = append(searches, fmt.Sprintf(newCall, i, "web_search", encode(fmt.Sprintf(`{"query":"%s"}`, wait))))
	}
	for i := range r.thoughts {
		deltas = append(deltas, `"reasoning_content":`+string(encode(token(i))))
	}
	words, finish := r.words(), "stop"
	if r.call == "" {
		for _, word := range words {
			deltas = append(deltas, `"content":`+string(encode(word)))
		}
	} else {
		deltas = append(deltas, fmt.Sprintf(newCall, 0, r.call, encode(`{"input":"`)))
		for _, word := range words {
			quoted := string(encode(word))
			deltas = append(deltas, fmt.Sprintf(moreCall, encode(quoted[1:len(quoted)-1])))
		}
		deltas, finish = append(deltas, fmt.Sprintf(moreCall, encode(`"}`))), "tool_calls"
	}
	message := fmt.Sprintf(`"choices":[{"index":0,"message":{"role":"assistant","content":%s},"finish_reason":"stop"}],%s`,
		encode(strings.Join(words, "")), usage(len(words)))
	return &script{r, events(searches, "tool_calls"), events(deltas, finish), fmt.Appendf(nil, envelope, "", message)}
}

func (r reply) words() []string {
	words := make([]string, r.tokens)
	for i := range words {
		words[i] = token(i)
		if r.citeEvery > 0 && i%r.citeEvery == 1 {
			words[i] = fmt.Sprintf(" ([example.com](https://example.com/%d))", i/r.citeEvery%searchHits)
		}
	}
	words[0], words[len(words)-1] = firstToken, lastToken
	return words
}

// events frames deltas as a stream: the role, the deltas, and an ending.
func events(deltas []string, finish string) (stream [][]byte) {
	add := func(members string) {
		stream = append(stream, fmt.Appendf(nil, "data: "+envelope+"\n\n", ".chunk", members))
	}
	add(fmt.Sprintf(choice, `"role":"assistant","content":""`, "null"))
	for _, delta := range deltas {
		add(fmt.Sprintf(choice, delta, "null"))
	}
	add(fmt.Sprintf(choice, "", encode(finish)))
	add(`"choices":[],` + usage(len(deltas)))
	return append(stream, []byte("data: [DONE]\n\n"))
}

func usage(tokens int) string {
	return fmt.Sprintf(`"usage":{"prompt_tokens":100,"completion_tokens":%d,"total_tokens":%d}`, tokens, 100+tokens)
}
