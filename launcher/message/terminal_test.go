package message

import (
	"strings"
	"testing"
)

func TestOnlyTextAndColoursReachTheTerminal(t *testing.T) {
	const untrusted = "\x1b[1;31mré\x1b[0m\n\x1b]52;c;eA==\a\x1b[2J\u009b\xff\u202e."
	const want = "\x1b[1;31mré\x1b[0m\n" + `\x1b]52;c;eA==\a\x1b[2J\u009b\xff\u202e.`
	for cut := range len(untrusted) {
		var screen strings.Builder
		w := &inert{out: &screen}
		_, _ = w.Write([]byte(untrusted[:cut]))
		_, _ = w.Write([]byte(untrusted[cut:]))
		if screen.String() != want {
			t.Errorf("cut at %d: got %q", cut, screen.String())
		}
	}
}
