package rawjson

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

var textSeeds = []string{
	``, `plain`, ` \n\t x`, `\"\\\/\b\f\n\r\t`, `\u0000\u00e9\u20AC`, `é€😀`, `\ud83d\ude00`, `\uD83D\uDE00\ud83d`,
	`\ud83d\ud83d\ude00`, `\ude00\ud83dx`, `\\ud83d\\\ud83d`, `\ufffd` + "\ufffd", `\x`, `\u12`, "a\nb", `a"b`,
}

// unescape is what encoding/json makes of the inside of a string.
func unescape(inside []byte) (text string, ok bool) {
	err := json.Unmarshal([]byte(`"`+string(inside)+`"`), &text)
	return text, err == nil && utf8.Valid(inside)
}

func FuzzText(f *testing.F) {
	for i, seed := range textSeeds {
		f.Add([]byte(seed), uint8(i))
	}
	f.Fuzz(func(t *testing.T, inside []byte, limit uint8) {
		want, ok := unescape(inside)
		if !ok {
			return
		}
		text := Text(bytes.Clone(inside))
		if !text.check(true) {
			t.Fatalf("%q is refused", inside)
		}
		if mended, _ := unescape(text); mended != want || text.String() != want {
			t.Fatalf("%q is mended to %q and decoded to %q, want %q", inside, text, text.String(), want)
		}
		if text.Len() != len(want) || text.Exceeds(int(limit)) != (len(want) > int(limit)) {
			t.Errorf("%q is measured as %d bytes, want %d", text, text.Len(), len(want))
		}
		fits := strings.ToValidUTF8(want[:min(len(want), int(limit))], "")
		if got, ok := unescape(text.Truncate(int(limit))); !ok || got != fits {
			t.Errorf("%q truncated to %d is %q, want %q", text, limit, got, fits)
		}
		if rest, matched := text.CutPrefix(fits); matched != len(fits) || rest.String() != want[len(fits):] {
			t.Errorf("%q without %q is %q", text, fits, rest)
		}
		if got := text.TrimLeftSpace().String(); got != strings.TrimLeft(want, " \t\r\n") {
			t.Errorf("%q is trimmed to %q", text, got)
		}
	})
}

func FuzzEscape(f *testing.F) {
	for _, seed := range append(textSeeds, "\xff\xfe", "\x00\x1f\x7f", "\xed\xa0\x80") {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if got, ok := unescape(Escape(s)); !ok || got != string([]rune(s)) {
			t.Errorf("%q is escaped as %q", s, Escape(s))
		}
	})
}

// Each bit of cuts says whether a piece ends at one of the places where it can:
// anywhere but inside an escape.
func FuzzJoiner(f *testing.F) {
	for _, seed := range textSeeds {
		f.Add([]byte(seed), ^uint64(0))
		f.Add([]byte(seed), uint64(0b0110_1010))
	}
	f.Fuzz(func(t *testing.T, inside []byte, cuts uint64) {
		inside = append(bytes.Clone(inside), '.') // half a character at the very end stays held
		want, ok := unescape(inside)
		if !ok {
			return
		}
		var joiner Joiner
		var got strings.Builder
		for start, end, place := 0, 0, 0; end < len(inside); place++ {
			switch {
			case bytes.HasPrefix(inside[end:], []byte(`\u`)):
				end += unitSize
			case inside[end] == '\\':
				end += 2
			default:
				end++
			}
			if cuts>>(place%64)&1 == 0 && end < len(inside) {
				continue
			}
			piece := joiner.Next(bytes.Clone(inside[start:end]))
			text, ok := unescape(piece)
			if !ok || piece.String() != text {
				t.Fatalf("the piece %q of %q does not stand alone", piece, inside)
			}
			got.WriteString(text)
			start = end
		}
		if got.String() != want {
			t.Errorf("%q is joined as %q, want %q", inside, got.String(), want)
		}
	})
}

// walk reads a value with the method for its kind, as a decoder would.
func walk(r *Reader) {
	switch r.Kind() {
	case Object:
		r.Object(func([]byte) { walk(r) })
	case Array:
		r.Array(func() { walk(r) })
	case String:
		r.Text()
	case Bool:
		r.Bool()
	case Number:
		r.Int(0)
	default:
		r.Skip()
	}
}

func FuzzReader(f *testing.F) {
	for _, seed := range []string{
		``, `null`, `{"a":[1,-2.5e3,true,null,"b\n"],"c":{}}`, "{\r\n \"a\" : [ 1 ]\n}\n", `{"a":1,}`, `[1,]`, `[01]`, `{"a":nul}`,
		`{} {}`, `{}}`, `{"a":"\u12"}`, "{\"a\tb\":1}", `{"\x":1}`, `[1.]`, `[-]`, `{"a"`, `{}"`, `{}-`, `{}t`,
		`[}`, `{]`, `]`, `[,1]`, `[1 2]`, `[1:2]`, `{1:2}`, `{"a":}`, `{"a","b"}`, `{"a"::1}`, `{,}`, `[[],]`, `[1e]`, `[-01]`, `"\"`, `"\\"`,
		strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth), strings.Repeat("[", maxDepth+1) + strings.Repeat("]", maxDepth+1),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		valid := json.Valid(data)
		r := NewReader(data)
		r.Lenient = true
		if walk(r); (r.Finish() == nil) != valid {
			t.Fatalf("%q: valid is %v, but walking it gives %v", data, valid, r.Finish())
		}
		if want := valid && bytes.TrimSpace(data)[0] == '{'; IsObject(data) != want {
			t.Errorf("%q: IsObject is %v", data, !want)
		}
		r.Reset(data)
		value := r.Value()
		if err := r.Finish(); (err == nil) != valid {
			t.Fatalf("%q: valid is %v, but reading it whole gives %v", data, valid, err)
		}
		var got, want bytes.Buffer
		if json.Compact(&want, data) == nil && (json.Compact(&got, value) != nil || got.String() != want.String() || bytes.ContainsAny(value, "\r\n")) {
			t.Errorf("%q is read as %q", data, value)
		}
	})
}
