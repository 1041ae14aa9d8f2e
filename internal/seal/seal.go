// Package seal encrypts state that travels through the client.
//
// A blob is unpadded base64url of
//
//	version (1 byte) | key id (4) | nonce (12) | ciphertext | tag (16)
//
// under AES-256-GCM. The version, the key id and the client's identity are
// authenticated, so a blob opens only for the identity that it was made for.
package seal

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/segmentio/asm/base64"
)

const (
	version    = 1
	keySize    = 32
	headerSize = 5
	// MinSecretLength keeps out secrets that could be guessed from one blob.
	MinSecretLength = 16
)

// ErrUnreadable is returned for a blob that is foreign, damaged, sealed under a
// key that is gone, or made for someone else.
var ErrUnreadable = errors.New("sealed state does not open")

// Keyring seals with its first key and opens with any.
type Keyring struct {
	keys   []key
	hasher cipher.Block
}

type key struct {
	header []byte
	aead   cipher.AEAD
}

// NewKeyring derives a key from each secret, newest first.
func NewKeyring(secrets ...string) (*Keyring, error) {
	if len(secrets) == 0 {
		return nil, errors.New("no seal key")
	}
	ring := new(Keyring)
	for i, secret := range secrets {
		if len(secret) < MinSecretLength {
			return nil, fmt.Errorf("seal key %d is shorter than %d bytes", i+1, MinSecretLength)
		}
		derived, err := hkdf.Key(sha256.New, []byte(secret), nil, "responses_gateway seal", 2*keySize+headerSize-1)
		if err != nil {
			return nil, err
		}
		block, err := aes.NewCipher(derived[:keySize])
		if err != nil {
			return nil, err
		}
		aead, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return nil, err
		}
		if i == 0 {
			if ring.hasher, err = aes.NewCipher(derived[keySize : 2*keySize]); err != nil {
				return nil, err
			}
		}
		ring.keys = append(ring.keys, key{append([]byte{version}, derived[2*keySize:]...), aead})
	}
	return ring, nil
}

// Hash turns a plain digest of someone's text into one that is safe to log or
// send on, since it cannot be used to test a guess at the text.
func (k *Keyring) Hash(digest uint64, scope string) string {
	// For input of one block, a block cipher is a keyed hash.
	block := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(make([]byte, 0, aes.BlockSize), digest), xxhash.Sum64String(scope))
	k.hasher.Encrypt(block, block)
	return hex.EncodeToString(block[:8])
}

// Sealer seals and opens for one identity, which may be empty.
type Sealer struct {
	Keyring  *Keyring
	Identity string
}

// Seal returns the blob for plaintext.
func (s Sealer) Seal(plaintext []byte) []byte {
	k := s.Keyring.keys[0]
	sealed := k.aead.Seal(slices.Clip(k.header), nil, plaintext, s.associated(k))
	blob := make([]byte, base64.RawURLEncoding.EncodedLen(len(sealed)))
	base64.RawURLEncoding.Encode(blob, sealed)
	return blob
}

// Open returns the plaintext of blob, or [ErrUnreadable].
func (s Sealer) Open(blob []byte) ([]byte, error) {
	sealed := make([]byte, base64.RawURLEncoding.DecodedLen(len(blob)))
	length, err := base64.RawURLEncoding.Decode(sealed, blob)
	if err != nil {
		return nil, ErrUnreadable
	}
	for _, k := range s.Keyring.keys {
		if ciphertext, ok := bytes.CutPrefix(sealed[:length], k.header); ok {
			if plaintext, err := k.aead.Open(ciphertext[:0], nil, ciphertext, s.associated(k)); err == nil {
				return plaintext, nil
			}
			break
		}
	}
	return nil, ErrUnreadable
}

func (s Sealer) associated(k key) []byte { return append(slices.Clip(k.header), s.Identity...) }
