package upstream

import (
	"regexp"
	"strings"
	"unicode"
)

const (
	maxMessage = 1000
	redacted   = "[redacted]"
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
