package safefs

import (
	"iter"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"agentbox/launcher/message"
)

// Path is a file's name that survives JSON and is safe to print, whatever
// bytes it has. In JSON, one that is not UTF-8 is a quoted Go string.
type Path string

// String is the path for a terminal.
func (p Path) String() string { return message.Text(string(p)) }

// MarshalText implements encoding.TextMarshaler.
func (p Path) MarshalText() ([]byte, error) {
	if text := string(p); !utf8.ValidString(text) || strings.HasPrefix(text, `"`) {
		return strconv.AppendQuote(nil, text), nil
	}
	return []byte(p), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Path) UnmarshalText(data []byte) (err error) {
	text := string(data)
	if strings.HasPrefix(text, `"`) {
		text, err = strconv.Unquote(text)
	}
	*p = Path(text)
	return err
}

// Below returns name relative to dir, if it is dir or lies in it. Both are clean.
func Below(name, dir string) (string, bool) {
	if name == dir {
		return ".", true
	}
	return strings.CutPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}

// Upwards yields name and then each directory above it, short of the top.
func Upwards(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for name != "." && name != "/" && yield(name) {
			name = path.Dir(name)
		}
	}
}

// InDependencies reports whether name is, or lies in, a directory that a package
// manager fills and empties.
func InDependencies(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		switch part {
		case "node_modules", "site-packages", ".venv", ".tox", ".terraform":
			return true
		}
	}
	return false
}

// Globs is a list of valid doublestar patterns.
type Globs []string

// Match returns the first pattern that matches the entry name of the directory
// dir, or "". Most entries are ruled out by their name alone.
func (g Globs) Match(dir, name string) string {
	i := slices.IndexFunc(g, func(pattern string) bool {
		last := pattern[strings.LastIndexByte(pattern, '/')+1:]
		if !strings.ContainsAny(last, "]}") && !doublestar.MatchUnvalidated(last, name) {
			return false
		}
		return doublestar.MatchUnvalidated(pattern, path.Join(dir, name))
	})
	if i < 0 {
		return ""
	}
	return g[i]
}

// Cover reports whether a pattern matches name or a directory above it.
func (g Globs) Cover(name string) bool {
	if len(g) == 0 {
		return false
	}
	for at := range Upwards(name) {
		if g.Match(path.Split(at)) != "" {
			return true
		}
	}
	return false
}
