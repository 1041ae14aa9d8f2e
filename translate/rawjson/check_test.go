package rawjson

import (
	"encoding/json"
	"strings"
	"testing"
)

// everyPlace yields documents with piece at each place of the blocks that are checked
// at once, and in each kind of string.
func everyPlace(piece string, yield func(document string)) {
	for before := range 20 {
		for _, after := range []int{0, 1, 7, 20} {
			text := `"` + strings.Repeat("x", before) + piece + strings.Repeat("x", after) + `"`
			yield(text)
			yield(`{` + text + `:null}`)
			yield(`{"a":[{"b":` + text + `}]}`)
		}
	}
}

func TestStringsAreCheckedAtEveryPlace(t *testing.T) {
	pieces := []string{`\u00e9`, `\u00g9`, `\u00`, `\\u00`, `\\\q`, `\\\\q`, `\u00e9\u12`, "\\\\\n"}
	for c := range byte(128) {
		pieces = append(pieces, string([]byte{c}), string([]byte{'\\', c}), string([]byte{'\\', '\\', c}))
	}
	for _, piece := range pieces {
		everyPlace(piece, func(document string) {
			r := NewReader([]byte(document))
			r.Skip()
			if err, valid := r.Finish(), json.Valid([]byte(document)); (err == nil) != valid {
				t.Fatalf("%q: valid is %v, but reading it gives %v", document, valid, err)
			}
		})
	}
}

func TestOnlyAMendingReaderReplacesUnpairedSurrogates(t *testing.T) {
	for piece, mended := range map[string]string{
		`\ud83d`:             `\ufffd`,
		`\uDE00\uD83D`:       `\ufffd\ufffd`,
		`\ud83d\ud83d\ude00`: `\ufffd\ud83d\ude00`,
		`\\ud83d`:            `\\ud83d`,
	} {
		everyPlace(piece, func(document string) {
			if got, want := NewMendingReader([]byte(document)).Value(), strings.Replace(document, piece, mended, 1); string(got) != want {
				t.Fatalf("%s is mended to %s, want %s", document, got, want)
			}
			if got := NewReader([]byte(document)).Value(); string(got) != document {
				t.Fatalf("%s is read as %s", document, got)
			}
		})
	}
}

func TestEveryShortNumberIsJudgedAsTheStandardLibraryDoes(t *testing.T) {
	var try func(token string)
	try = func(token string) {
		r := NewReader([]byte(token))
		r.Skip()
		if err, valid := r.Finish(), json.Valid([]byte(token)); (err == nil) != valid {
			t.Fatalf("%q: valid is %v, but reading it gives %v", token, valid, err)
		}
		for _, c := range "01-+.e" {
			if len(token) < 6 {
				try(token + string(c))
			}
		}
	}
	try("")
}
