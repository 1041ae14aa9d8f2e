package seal

import (
	"errors"
	"testing"
)

func sealerOf(t *testing.T, identity string, secrets ...string) Sealer {
	t.Helper()
	keyring, err := NewKeyring(secrets...)
	if err != nil {
		t.Fatal(err)
	}
	return Sealer{keyring, identity}
}

func TestWhoCanOpenABlob(t *testing.T) {
	const older, newer = "the older secret, long enough", "the newer secret, long enough"
	blob := sealerOf(t, "first", older).Seal([]byte("state"))

	if plaintext, err := sealerOf(t, "first", newer, older).Open(blob); err != nil || string(plaintext) != "state" {
		t.Errorf("after a rotation it opens as %q, %v", plaintext, err)
	}
	for name, sealer := range map[string]Sealer{
		"another identity":   sealerOf(t, "second", older),
		"no identity":        sealerOf(t, "", older),
		"a key that is gone": sealerOf(t, "first", newer),
	} {
		if _, err := sealer.Open(blob); !errors.Is(err, ErrUnreadable) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestShortSecretIsRefused(t *testing.T) {
	if _, err := NewKeyring("short"); err == nil {
		t.Error("a secret of five bytes was taken")
	}
}

func TestHashDependsOnTheKeyAndTheScope(t *testing.T) {
	one, other := sealerOf(t, "", "one secret, long enough").Keyring, sealerOf(t, "", "another secret, long enough").Keyring
	if hash := one.Hash(1, "a"); hash == other.Hash(1, "a") || hash == one.Hash(1, "b") || hash == one.Hash(2, "a") {
		t.Errorf("%s is also the hash of something else", hash)
	}
}
