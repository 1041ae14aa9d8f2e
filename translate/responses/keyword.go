package responses

import (
	"slices"
	"strings"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/rawjson"
)

// readKnown reads a keyword in any letter case. The common ones, which a long
// history repeats thousands of times, cost no allocation.
func readKnown[T ~string](r *rawjson.Reader, common ...T) T {
	text := r.Text()
	for _, word := range common {
		if string(text) == string(word) {
			return word
		}
	}
	return T(strings.ToLower(text.String()))
}

// readOneOf reads a keyword that must be among allowed. An empty one is absent.
func readOneOf[T ~string](r *rawjson.Reader, allowed ...T) T {
	word := readKnown(r, allowed...)
	if word != "" && !slices.Contains(allowed, word) {
		r.Fail("", "invalid_value", "expected one of %q, got %.64q", allowed, word)
	}
	return word
}
