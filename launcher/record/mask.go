package record

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// minSecretLength keeps values such as "1" and "debug" from being masked wherever they appear.
const minSecretLength = 8

// Mask replaces the secrets that a run was given with $NAME, ignoring ASCII case as a
// host name does. It holds their values, so it exists only in memory.
type Mask struct {
	variables []string  // NAME=VALUE
	patterns  []pattern // longest first, as one may contain another
}

type pattern struct{ name, lowercase string }

// Add covers a variable's value, and each of its lines, which a diff shows apart.
func (m *Mask) Add(name, value string) {
	patternCount := len(m.patterns)
	for _, part := range append(strings.Split(value, "\n"), value) {
		added := pattern{name, toLowerASCII(strings.TrimSpace(part))}
		if len(added.lowercase) >= minSecretLength && !slices.Contains(m.patterns, added) {
			m.patterns = append(m.patterns, added)
		}
	}
	if len(m.patterns) > patternCount {
		m.variables = append(m.variables, name+"="+value)
		slices.SortStableFunc(m.patterns, func(a, b pattern) int { return len(b.lowercase) - len(a.lowercase) })
	}
}

// IsEmpty reports whether Apply changes no text.
func (m Mask) IsEmpty() bool { return len(m.patterns) == 0 }

// Apply returns text without the secrets.
func (m Mask) Apply(text string) string {
	for _, secret := range m.patterns {
		var masked strings.Builder
		offset := 0
		for segment := range strings.SplitSeq(toLowerASCII(text), secret.lowercase) {
			if offset > 0 {
				masked.WriteString("$" + secret.name)
			}
			masked.WriteString(text[offset : offset+len(segment)])
			offset += len(segment) + len(secret.lowercase)
		}
		text = masked.String()
	}
	return text
}

const maskVariable = "AGENTBOX_MASK_%d"

// Environ encodes the Mask as environment variables, for InheritMask in a child process.
func (m Mask) Environ() (environ []string) {
	for i, variable := range m.variables {
		environ = append(environ, fmt.Sprintf(maskVariable+"=%s", i, variable))
	}
	return environ
}

// InheritMask decodes what the parent's Environ set, and removes it from this process's environment.
func InheritMask() (mask Mask) {
	for i := 0; ; i++ {
		key := fmt.Sprintf(maskVariable, i)
		name, value, found := strings.Cut(os.Getenv(key), "=")
		if !found {
			return mask
		}
		mask.Add(name, value)
		_ = os.Unsetenv(key) // never fails on Unix
	}
}

// toLowerASCII keeps every byte at its offset, unlike strings.ToLower.
func toLowerASCII(text string) string {
	lower := []byte(text)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] = c + 'a' - 'A'
		}
	}
	return string(lower)
}
