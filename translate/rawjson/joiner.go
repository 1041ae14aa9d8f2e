package rawjson

import (
	"bytes"
	"unicode/utf8"
)

// Joiner mends text that arrives in pieces, which may be cut between the halves
// of a surrogate pair or inside a UTF-8 sequence.
type Joiner struct{ held []byte }

// Next returns the whole characters that piece completes. It may overwrite piece.
func (j *Joiner) Next(piece Text) Text {
	if len(j.held) > 0 {
		piece, j.held = append(j.held, piece...), nil
	}
	end := len(piece)
	if i := end - unitSize; i >= 0 && codeUnit(piece[i:])>>10 == 0xD800>>10 && startsEscape(piece, i) {
		end = i
	}
	if !utf8.Valid(piece) {
		for i := max(0, len(piece)-utf8.UTFMax+1); i < end; i++ {
			if !utf8.FullRune(piece[i:]) {
				end = i
			}
		}
		j.held = bytes.Clone(piece[end:])
		piece = bytes.ToValidUTF8(piece[:end], []byte("\uFFFD"))
	} else if end < len(piece) {
		j.held, piece = bytes.Clone(piece[end:]), piece[:end]
	}
	piece.check(true)
	return piece
}
