package message

import (
	"io"
	"os"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// ForTerminal wraps out, if it is a terminal, so that untrusted output can be
// read there but not act on it. Lines, tabs and colours pass.
func ForTerminal(out *os.File) io.Writer {
	if !term.IsTerminal(int(out.Fd())) {
		return ForCI(out)
	}
	return &inert{out: ForCI(out)}
}

// Legible keeps a box's last output from hiding what agentbox says next on a
// terminal: it ends an unfinished escape, and resets colours and the character set.
func Legible(out *os.File) {
	if term.IsTerminal(int(out.Fd())) {
		_, _ = out.WriteString("\x1b\\\x1b[0m\x1b(B\x0f")
	}
}

type inert struct {
	out io.Writer
	// pending is the start of a character or a colour that the last write cut short.
	pending []byte
}

func (w *inert) Write(data []byte) (int, error) {
	text := append(w.pending, data...)
	var shown []byte
	for len(text) > 0 && utf8.FullRune(text) {
		r, size := utf8.DecodeRune(text)
		passes := r != utf8.RuneError && (unicode.IsGraphic(r) || r == '\n' || r == '\r' || r == '\t')
		if r == '\x1b' {
			if size, passes = colour(text); size == 0 {
				break
			}
		}
		if passes {
			shown = append(shown, text[:size]...)
		} else {
			shown = append(shown, Text(string(text[:size]))...)
		}
		text = text[size:]
	}
	w.pending = append([]byte(nil), text...)
	_, err := w.out.Write(shown)
	return len(data), err
}

// colour measures the escape that text starts with. Size 0 means that it is too soon to tell.
func colour(text []byte) (size int, isColour bool) {
	for i := 1; i < len(text); i++ {
		switch c := text[i]; {
		case i == 1 && c == '[', i > 1 && i < 64 && c >= '0' && c <= ';':
		case i > 1 && c == 'm':
			return i + 1, true
		default:
			return 1, false
		}
	}
	return 0, false
}
