package rawjson

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"
)

// startsEscape reports whether the backslash at b[i] begins an escape, rather
// than being the second half of one.
func startsEscape(b []byte, i int) bool {
	return (i-len(bytes.TrimRight(b[:i], `\`)))%2 == 0
}

// MendSurrogates overwrites each unpaired surrogate escape in JSON or in a Text
// with U+FFFD. JavaScript makes them by cutting a string inside an emoji, and
// Rust and Python peers refuse the whole document.
func MendSurrogates(b []byte) {
	for at := 0; ; {
		i := indexSurrogate(b[at:])
		if i < 0 {
			return
		}
		at += i
		if !utf16.IsSurrogate(codeUnit(b[at:])) || !startsEscape(b, at) {
			at += 2
			continue
		}
		r, size := Text(b[at:]).FirstRune()
		if r == utf8.RuneError {
			copy(b[at:], `\ufffd`)
		}
		at += size
	}
}

// indexSurrogate finds the first place where a surrogate escape may begin. It
// tries 32 at a time, since bytes.Index alone stops at every backslash.
func indexSurrogate(b []byte) int {
	at := 0
	for rest := b; len(rest) >= 34; rest, at = rest[32:], at+32 {
		if surrogatesAt(rest[0:10])|surrogatesAt(rest[8:18])|surrogatesAt(rest[16:26])|surrogatesAt(rest[24:34]) != 0 {
			break
		}
	}
	if i := bytes.Index(b[at:], []byte(`\u`)); i >= 0 {
		return at + i
	}
	return -1
}

// surrogatesAt is not zero if \ud or \uD begins in the first eight of ten bytes.
func surrogatesAt(b []byte) uint64 {
	const ones = 0x0101010101010101
	le := binary.LittleEndian
	// A byte of differs is zero where all three bytes from there match.
	differs := (le.Uint64(b) ^ ones*'\\') | (le.Uint64(b[1:]) ^ ones*'u') | ((le.Uint64(b[2:]) | ones*0x20) ^ ones*'d')
	return (differs - ones) &^ differs & (ones * 0x80)
}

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
	MendSurrogates(piece)
	return piece
}
