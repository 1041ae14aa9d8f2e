package seal

import (
	"bytes"
	"encoding/base64"
	"errors"
	"testing"
)

func fuzzKeyring(f *testing.F, secrets ...string) *Keyring {
	keyring, err := NewKeyring(secrets...)
	if err != nil {
		f.Fatal(err)
	}
	return keyring
}

func FuzzSeal(f *testing.F) {
	const oldSecret, newSecret = "the old secret of this test", "the new secret of this test"
	old, rotated, retired := fuzzKeyring(f, oldSecret), fuzzKeyring(f, newSecret, oldSecret), fuzzKeyring(f, newSecret)
	f.Add([]byte(`{"reasoning":"x"}`), "ann", "ann ", uint(0))
	f.Add([]byte{}, "", "\x00", uint(8*headerSize))
	f.Add(bytes.Repeat([]byte{0}, 100), "a", "", uint(999))
	f.Fuzz(func(t *testing.T, plaintext []byte, identity, other string, bit uint) {
		blob := Sealer{old, identity}.Seal(plaintext)
		for _, keyring := range []*Keyring{old, rotated} { // in turn, so that opening must leave the blob whole
			if got, err := (Sealer{keyring, identity}).Open(blob); err != nil || !bytes.Equal(got, plaintext) {
				t.Fatalf("opened as %q, %v", got, err)
			}
		}
		if bytes.Equal(blob, Sealer{old, identity}.Seal(plaintext)) {
			t.Error("a nonce was used twice")
		}

		refuse := func(what string, s Sealer, blob []byte) {
			if got, err := s.Open(blob); !errors.Is(err, ErrUnreadable) || got != nil {
				t.Errorf("%s opens as %q, %v", what, got, err)
			}
		}
		if other != identity {
			refuse("someone else's blob", Sealer{old, other}, blob)
		}
		refuse("a retired key's blob", Sealer{retired, identity}, blob)
		refuse("a blob cut short", Sealer{old, identity}, blob[:bit%uint(len(blob))])
		refuse("any text", Sealer{old, identity}, plaintext)

		sealed, err := base64.RawURLEncoding.AppendDecode(nil, blob)
		if err != nil {
			t.Fatal(err)
		}
		forged := append(sealed[:headerSize:headerSize], plaintext...)
		refuse("a forgery under a real header", Sealer{old, identity}, base64.RawURLEncoding.AppendEncode(nil, forged))
		sealed[bit/8%uint(len(sealed))] ^= 1 << (bit % 8)
		refuse("a blob with one bit changed", Sealer{rotated, identity}, base64.RawURLEncoding.AppendEncode(nil, sealed))
	})
}
