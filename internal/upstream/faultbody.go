package upstream

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/net/html"
)

const (
	// maxReportText bounds the text that is searched, whatever the body's size.
	maxReportText = 16 << 10
	// maxReportDepth allows for an error relayed through two proxies.
	maxReportDepth = 8
	maxMessage     = 1000
)

// report is what an error body says, whichever shape it has.
type report struct {
	message string
	// labels are the body's types and codes.
	labels []string
	// status is the HTTP status that the body gives, or stands for.
	status        int
	retryDelay    string
	contextWindow int64
}

// errorObject has the members of every vendor's error. Each may be a string, a
// number or a further error, depending on the vendor.
type errorObject struct {
	Error        json.RawMessage `json:"error"`
	Message      json.RawMessage `json:"message"`
	ErrorMessage json.RawMessage `json:"error_message"`
	Msg          json.RawMessage `json:"msg"`
	StatusMsg    json.RawMessage `json:"status_msg"`
	Detail       json.RawMessage `json:"detail"`
	Details      json.RawMessage `json:"details"`
	BaseResp     json.RawMessage `json:"base_resp"`
	Metadata     json.RawMessage `json:"metadata"`
	Raw          json.RawMessage `json:"raw"`

	Type       scalar `json:"type"`
	ErrorType  scalar `json:"error_type"`
	Reason     scalar `json:"reason"`
	Code       scalar `json:"code"`
	Status     scalar `json:"status"`
	StatusCode scalar `json:"status_code"`
	RetryDelay scalar `json:"retryDelay"`
	RetryAfter scalar `json:"retry_after"`
	Window     scalar `json:"n_ctx"`
	// Loc is the path to a field that failed validation.
	Loc []scalar `json:"loc"`
	// Choices is where OpenRouter puts an error in mid-reply.
	Choices []struct {
		Error json.RawMessage `json:"error"`
	} `json:"choices"`
}

// scalar is a short JSON string or number as text. Any other value is empty.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	if len(data) <= 100 && !bytes.ContainsAny(data[:1], "{[ntf") {
		*s = scalar(bytes.Trim(data, `"`))
	}
	return nil
}

// minimaxStatuses translates the codes that MiniMax sends under status 200.
var minimaxStatuses = map[scalar]int{
	"1002": http.StatusTooManyRequests, "1004": http.StatusUnauthorized, "1008": http.StatusPaymentRequired,
	"1026": http.StatusBadRequest, "2013": http.StatusBadRequest, "2049": http.StatusUnauthorized,
}

func readReport(body []byte) report {
	var r report
	r.addText(strings.TrimPrefix(string(body), "\ufeff"), 0)
	return r
}

// addText takes prose, or JSON, which a proxy may have quoted as a string.
func (r *report) addText(text string, depth int) {
	text = strings.TrimSpace(text)
	switch {
	case text == "":
	case strings.ContainsAny(text[:1], `{["`) && json.Valid([]byte(text)):
		r.addValue(json.RawMessage(text), depth+1)
	case depth == 0 && text[0] == '<':
		r.addProse(pageTitle(text))
	default:
		r.addProse(text)
	}
}

func (r *report) addProse(text string) {
	if strings.Contains(r.message, text) {
		return
	}
	if r.message != "" {
		text = r.message + ": " + text
	}
	r.message = text[:min(len(text), maxReportText)]
}

// addValue ignores decoding errors, since a member of an unexpected type is
// skipped and the others are still read.
func (r *report) addValue(value json.RawMessage, depth int) {
	if len(value) == 0 || depth > maxReportDepth {
		return
	}
	switch value[0] {
	case '"':
		var text string
		_ = json.Unmarshal(value, &text)
		r.addText(text, depth)
	case '[':
		var first [4]json.RawMessage
		_ = json.Unmarshal(value, &first)
		for _, element := range first {
			r.addValue(element, depth+1)
		}
	case '{':
		var object errorObject
		_ = json.Unmarshal(value, &object)
		r.addObject(&object, depth+1)
	}
}

func (r *report) addObject(o *errorObject, depth int) {
	for _, label := range []scalar{o.Type, o.ErrorType, o.Reason, o.Code, o.Status, o.StatusCode} {
		if n := int(number(string(label))); n >= 400 && n < 600 {
			r.status = n // the innermost is the nearest to the cause
		} else if label != "" {
			r.labels = append(r.labels, string(label))
		}
	}
	r.status = cmp.Or(minimaxStatuses[o.StatusCode], r.status)
	r.retryDelay = cmp.Or(r.retryDelay, string(o.RetryDelay), string(o.RetryAfter))
	if window := number(string(o.Window)); window > 0 && window < 1<<31 {
		r.contextWindow = int64(window)
	}
	if len(o.Loc) > 0 {
		r.addProse(string(o.Loc[len(o.Loc)-1]))
	}
	if len(o.Choices) > 0 {
		r.addValue(o.Choices[0].Error, depth)
	}
	for _, member := range []json.RawMessage{
		o.Error, o.Message, o.ErrorMessage, o.Msg, o.StatusMsg, o.Detail, o.Details, o.BaseResp, o.Metadata, o.Raw,
	} {
		r.addValue(member, depth)
	}
}

// pageTitle is all that is worth keeping of a proxy's error page.
func pageTitle(page string) string {
	tokens := html.NewTokenizer(strings.NewReader(page))
	for tokens.Next() != html.ErrorToken {
		if name, _ := tokens.TagName(); string(name) == "title" || string(name) == "h1" {
			tokens.Next()
			return strings.TrimSpace(string(tokens.Text()))
		}
	}
	return ""
}

const (
	redacted = "[redacted]"
	// keyFragment is the shortest run of a key that is sought in plain text.
	// A shorter one would match ordinary words.
	keyFragment = 8
)

var (
	// word is a run of the characters in keys, masked ones included.
	word = regexp.MustCompile(`[\w*•…+/~%-]+(?:\.+[\w*•…+/~%-]+)*=*`)
	// keyShape is a masked key, or a whole one of a proxy's that we do not hold.
	keyShape = regexp.MustCompile(`\*{3}\w|\w\*{3}|•{3}|^(?:sk-|gsk_|xai-|AIza|eyJ)[\w.…-]{12,}`)
	// abbreviation splits a key whose middle is left out.
	abbreviation = regexp.MustCompile(`\.{3,}|…|\*+|[xX]{4,}`)
)

// publishable returns an upstream's words as a client may see them.
func publishable(text string, secrets []string) string {
	text = strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "\ufffd"), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r)
	}), " ")
	text = redact(text, secrets)
	if len(text) > maxMessage {
		text = strings.ToValidUTF8(text[:maxMessage], "") + "…"
	}
	return text
}

func redact(text string, secrets []string) string {
	fragments := map[string]bool{}
	var whole []string
	for _, secret := range secrets {
		if len(secret) >= keyFragment {
			whole = append(whole, secret, redacted)
		}
		for i := 0; i+keyFragment <= len(secret); i++ {
			fragments[secret[i:i+keyFragment]] = true
		}
	}
	return word.ReplaceAllStringFunc(strings.NewReplacer(whole...).Replace(text), func(w string) string {
		for i := 0; i+keyFragment <= len(w); i++ {
			if fragments[w[i:i+keyFragment]] {
				return redacted
			}
		}
		if keyShape.MatchString(w) || abbreviates(w, secrets) {
			return redacted
		}
		return w
	})
}

// abbreviates reports whether w is one of the secrets, or shows an end of one,
// as in "sk-ab...wxyz" and "the key ending in wxyz".
func abbreviates(w string, secrets []string) bool {
	ends := abbreviation.Split(w, -1)
	head, tail := ends[0], ends[len(ends)-1]
	for _, secret := range secrets {
		if w == secret ||
			len(tail) >= 4 && strings.HasSuffix(secret, tail) ||
			len(head) >= 4 && strings.HasPrefix(secret, head) && (len(ends) > 1 || !isPlainWord(head)) {
			return true
		}
	}
	return false
}

func isPlainWord(w string) bool {
	return !strings.ContainsFunc(w, func(r rune) bool { return !unicode.IsLetter(r) })
}
