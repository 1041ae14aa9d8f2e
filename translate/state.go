package translate

import (
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/rawjson"
	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/responses"
)

// Sealer encrypts state for the client that made the request.
type Sealer interface {
	Seal(plaintext []byte) []byte
	Open(blob []byte) ([]byte, error)
}

// state is the plaintext of encrypted_content, as JSON. Clients keep it for as
// long as they like, so its members may be added to but never changed.
type state struct {
	// origin names the upstream and model that may see reasoning, details and
	// extras again. Search results and summaries go to any.
	origin string

	// A reasoning item seals its text, and the form in which that came.
	reasoning rawjson.Text
	form      string

	// An extra reasoning item at the end of a round seals what came later.
	details rawjson.Value
	calls   []sealedCall
	// closed marks a round of searches alone, after which the model spoke again.
	// It keeps its text, since Grok Build merges the text of all rounds.
	closed bool
	text   rawjson.Text

	// A compaction item seals the summary.
	summary rawjson.Text
}

// sealedCall is a call of a round. All but id and extra are for hosted calls.
type sealedCall struct {
	id    string
	extra rawjson.Value

	itemID, action    string
	arguments, result rawjson.Text
	sources           []responses.Source
}

func (s *state) seal(sealer Sealer) rawjson.Text {
	w := new(rawjson.Writer).Raw("{").OptionalString("origin", s.origin).OptionalString("form", s.form)
	writeOptionalText(w, "reasoning", s.reasoning)
	writeOptionalText(w, "text", s.text)
	writeOptionalText(w, "summary", s.summary)
	w.OptionalValue("details", s.details)
	if len(s.calls) > 0 {
		rawjson.WriteArray(w.Key("calls"), s.calls, (*sealedCall).write)
		w.Key("closed").Bool(s.closed)
	}
	return sealer.Seal(w.Raw("}").Buf)
}

func (c *sealedCall) write(w *rawjson.Writer) {
	w.Raw(`{"id":`).String(c.id).OptionalValue("extra", c.extra)
	if c.action != "" {
		w.Key("item").String(c.itemID).Key("action").String(c.action)
		w.Key("arguments").Text(c.arguments).Key("result").Text(c.result)
		rawjson.WriteArray(w.Key("sources"), c.sources, func(s *responses.Source, w *rawjson.Writer) {
			w.Raw(`{"url":`).String(s.URL).Key("title").String(s.Title).Raw("}")
		})
	}
	w.Raw("}")
}

func writeOptionalText(w *rawjson.Writer, name string, text rawjson.Text) {
	if len(text) > 0 {
		w.Key(name).Text(text)
	}
}

func openState(sealer Sealer, blob rawjson.Text) (*state, error) {
	plaintext, err := sealer.Open(blob)
	if err != nil {
		return nil, err
	}
	s := new(state)
	r := rawjson.NewReader(plaintext)
	r.Object(func(key []byte) {
		switch string(key) {
		case "origin":
			s.origin = r.String()
		case "form":
			s.form = r.String()
		case "reasoning":
			s.reasoning = r.Text()
		case "text":
			s.text = r.Text()
		case "summary":
			s.summary = r.Text()
		case "details":
			s.details = r.Value()
		case "calls":
			s.calls = rawjson.ReadArray(r, (*sealedCall).read)
		case "closed":
			s.closed = r.Bool()
		default:
			r.Skip()
		}
	})
	return s, r.Finish()
}

func (c *sealedCall) read(r *rawjson.Reader) {
	r.Object(func(key []byte) {
		switch string(key) {
		case "id":
			c.id = r.String()
		case "extra":
			c.extra = r.Value()
		case "item":
			c.itemID = r.String()
		case "action":
			c.action = r.String()
		case "arguments":
			c.arguments = r.Text()
		case "result":
			c.result = r.Text()
		case "sources":
			c.sources = responses.ReadSources(r)
		default:
			r.Skip()
		}
	})
}
