package websearch

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// excerpt returns a title or snippet as one plain line of at most limit bytes.
func excerpt(markup string, limit int) string {
	const ellipsis = "…"
	// Some services send whole pages. Four times the limit leaves room for tags.
	text := oneLine(stripTags(cut(markup, 4*limit)))
	if len(text) > limit {
		return cut(text, limit-len(ellipsis)) + ellipsis
	}
	return text
}

// stripTags removes HTML from text that may or may not be HTML. A converter
// would also remove the likes of Vec<String> and "a < b", which are just what a
// coding agent searches for, so only tags with one of HTML's names go.
func stripTags(markup string) string {
	var text strings.Builder
	tokens := html.NewTokenizer(strings.NewReader(markup))
	for inScript := false; ; {
		switch kind := tokens.Next(); kind {
		case html.ErrorToken:
			return text.String() + string(tokens.Raw())
		case html.CommentToken, html.DoctypeToken:
		case html.TextToken:
			if !inScript {
				text.Write(tokens.Text())
			}
		case html.StartTagToken, html.EndTagToken, html.SelfClosingTagToken:
			raw := string(tokens.Raw()) // TagName changes its case in place.
			name, _ := tokens.TagName()
			tag := atom.Lookup(name)
			inScript = kind == html.StartTagToken && (tag == atom.Script || tag == atom.Style)
			switch tag {
			case 0:
				text.WriteString(raw)
			case atom.A, atom.B, atom.Code, atom.Em, atom.I, atom.Mark, atom.Span, atom.Strong, atom.U:
				// Highlights fall inside words.
			default:
				text.WriteByte(' ')
			}
		}
	}
}

// oneLine returns a copy of text with single spaces and nothing invisible.
func oneLine(text string) string {
	line := make([]byte, 0, len(text))
	spaced := false
	for _, char := range text {
		switch {
		case unicode.IsSpace(char):
			spaced = len(line) > 0
		case visible(char) >= 0:
			if spaced {
				line, spaced = append(line, ' '), false
			}
			line = utf8.AppendRune(line, char)
		}
	}
	return string(line)
}

// visible is a mapping for [strings.Map]. It drops control and format
// characters, in which a page can hide text that only a model would read.
func visible(char rune) rune {
	const nonJoiner, joiner = '\u200c', '\u200d' // Persian, Indic scripts and emoji need them.
	switch {
	case char == '\n', char == '\t', char == nonJoiner, char == joiner:
		return char
	case unicode.IsControl(char), char > unicode.MaxASCII && unicode.Is(unicode.Cf, char):
		return -1
	}
	return char
}

// cut returns at most limit bytes of text, ending between characters.
func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}
