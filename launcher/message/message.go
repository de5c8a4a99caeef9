// Package message shapes what agentbox says to people: errors that give a cause
// and then a fix, and untrusted text that cannot act on a terminal or a CI runner.
package message

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// WithFix adds the way out to a cause, on a line of its own.
func WithFix(cause error, fix string, args ...any) error {
	return fmt.Errorf("%w\nfix: %s", cause, fmt.Sprintf(fix, args...))
}

// Text makes one printable line of untrusted text. Control characters,
// direction overrides and invalid bytes appear as escapes. In a CI job, commands
// to the runner are defused.
func Text(untrusted string) string {
	var line bytes.Buffer
	for len(untrusted) > 0 {
		r, size := utf8.DecodeRuneInString(untrusted)
		if piece := untrusted[:size]; r != utf8.RuneError && strconv.IsPrint(r) {
			line.WriteString(piece)
		} else {
			line.WriteString(strings.Trim(strconv.Quote(piece), `"`))
		}
		untrusted = untrusted[size:]
	}
	return string(defuseLine(line.Bytes()))
}

// Error renders err for stderr. Lines after the first are indented.
func Error(err error) string {
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(err.Error(), "\n\t", "\n  ")), "\n")
	for i, line := range lines {
		lines[i] = Text(line)
	}
	return "agentbox: " + strings.Join(lines, "\n  ") + "\n"
}
