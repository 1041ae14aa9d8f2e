package chat

import "github.com/caddyresponsesgateway/caddy-responses-gateway/translate/rawjson"

// Logprob is the likelihood of one token.
type Logprob struct {
	Token        rawjson.Text
	Value, Bytes rawjson.Value
	Top          []Logprob
}

func (c *Chunk) readLogprobs() {
	r := &c.reader
	r.Object(func(key []byte) {
		if string(key) == "content" {
			c.Logprobs = rawjson.ReadArray(r, (*Logprob).read)
		} else {
			r.Skip()
		}
	})
}

func (l *Logprob) read(r *rawjson.Reader) {
	r.Object(func(key []byte) {
		switch string(key) {
		case "token": // may be part of a character
			l.Token = rawjson.Escape(r.String())
		case "logprob":
			l.Value = r.Value()
		case "bytes":
			l.Bytes = r.Value()
		case "top_logprobs":
			l.Top = rawjson.ReadArray(r, (*Logprob).read)
		default:
			r.Skip()
		}
	})
}

// Write writes the entry with every member that the Responses API requires.
// -9999 is how OpenAI spells a token that is too unlikely to have a value.
func (l *Logprob) Write(w *rawjson.Writer) {
	l.writeToken(w)
	rawjson.WriteArray(w.Key("top_logprobs"), l.Top, func(top *Logprob, w *rawjson.Writer) { top.writeToken(w).Raw("}") })
	w.Raw("}")
}

func (l *Logprob) writeToken(w *rawjson.Writer) *rawjson.Writer {
	return w.Raw(`{"token":`).Text(l.Token).Key("logprob").ValueOr(l.Value, "-9999").Key("bytes").ValueOr(l.Bytes, "[]")
}
