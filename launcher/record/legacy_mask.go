package record

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// LegacyMask is how release 0.1.0 stored a Mask: a salted hash of each secret, from which
// a weak one can be guessed. It is read only to redact the run's report, and then deleted.
type LegacyMask struct {
	Salt    string `json:"salt"`
	Secrets []struct {
		Name   string `json:"name"`
		Length int    `json:"length"`
		Sum    byte   `json:"sum"`  // of the lowercase bytes
		Hash   string `json:"hash"` // of the lowercase salt and value
	} `json:"secrets"`
}

// Apply returns text without the secrets.
func (m *LegacyMask) Apply(text string) string {
	for _, secret := range m.Secrets {
		var masked strings.Builder
		var sum byte
		lower, copied := toLowerASCII(text), 0
		for i := range len(text) {
			start := i + 1 - secret.Length
			if sum += lower[i]; start > 0 {
				sum -= lower[start-1]
			}
			if start >= copied && sum == secret.Sum && m.hash(lower[start:i+1]) == secret.Hash {
				masked.WriteString(text[copied:start] + "$" + secret.Name)
				copied = i + 1
			}
		}
		text = masked.String() + text[copied:]
	}
	return text
}

func (m *LegacyMask) hash(lowercase string) string {
	sum := sha256.Sum256([]byte(toLowerASCII(m.Salt) + lowercase))
	return hex.EncodeToString(sum[:16])
}
