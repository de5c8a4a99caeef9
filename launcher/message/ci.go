package message

import (
	"bytes"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// InCI is true where a runner reads its job's output for commands. Gitea and Forgejo set GitHub's variable.
var InCI = sync.OnceValue(func() bool {
	env := os.Environ()
	if os.Getenv("SUDO_USER") != "" { // sudo drops the job's variables, but still has them itself
		sudos, _ := os.ReadFile("/proc/" + strconv.Itoa(os.Getppid()) + "/environ")
		env = append(env, strings.Split(string(sudos), "\x00")...)
	}
	return slices.ContainsFunc(env, func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return value != "" && (name == "GITHUB_ACTIONS" || name == "GITLAB_CI")
	})
})

// streams has one filter for each pipe, as the halves of a command may come from stdout and stderr.
var streams struct {
	sync.Mutex
	all []*defusing
}

// ForCI wraps out, in a CI job, so that untrusted output cannot give the runner
// a command. Outside CI, and into a file, every byte passes as it is.
func ForCI(out *os.File) io.Writer {
	if !InCI() {
		return out
	}
	info, err := out.Stat()
	if err == nil && info.Mode().IsRegular() {
		return out
	}
	streams.Lock()
	defer streams.Unlock()
	for _, known := range streams.all {
		if os.SameFile(known.file, info) {
			return known
		}
	}
	w := &defusing{out: out, file: info}
	streams.all = append(streams.all, w)
	return w
}

// EndOutput breaks off half a command, which the job's next box could complete. It is called at exit.
func EndOutput() {
	streams.Lock()
	defer streams.Unlock()
	for _, w := range streams.all {
		if w.TryLock() && w.unfinished() { // a stalled reader must not keep the process
			_, _ = io.WriteString(w.out, "_")
		}
	}
}

type defusing struct {
	out  io.Writer
	file os.FileInfo

	sync.Mutex
	defuser
	buffer []byte
}

func (w *defusing) Write(data []byte) (int, error) {
	w.Lock()
	defer w.Unlock()
	w.buffer = w.defuse(w.buffer[:0], data)
	_, err := w.out.Write(w.buffer)
	return len(data), err
}

// workflowCommands are the names that GitHub's runner and its log viewer act on.
var workflowCommands = []string{
	"add-mask", "add-matcher", "add-path", "command", "debug", "echo", "endgroup", "error", "group", "internal-set-repo-path",
	"notice", "remove-matcher", "save-state", "section", "set-env", "set-output", "stop-commands", "warning",
}

// defuser puts an underscore into each command, so "::error::" reads "::error_::".
// It holds nothing back, however the stream is cut into writes.
type defuser struct {
	// recent is the end of the stream so far, in lower case.
	recent [32]byte
	seen   int
	// visible counts the line's ASCII characters other than blanks, as runners trim those.
	visible int
	// name is what has followed "##[", or "::" at the start of a line, while naming is set.
	name   []byte
	naming bool
}

func (d *defuser) defuse(to, data []byte) []byte {
	for i, c := range data {
		lower := c
		if 'A' <= c && c <= 'Z' {
			lower += 'a' - 'A'
		}
		// GitHub's runner would read the rest as UTF-16 or UTF-32, in which no command is seen here.
		if d.seen == 1 && (c == 0xfe && d.endsIn("\xff") || c == 0xff && d.endsIn("\xfe")) || d.seen == 3 && c == 0xff && d.endsIn("\x00\x00\xfe") {
			to = append(to, '_')
		}
		if to = append(to, c); d.completes(lower) && !bytes.HasPrefix(data[i+1:], []byte("_")) {
			to = append(to, '_')
		}
	}
	return to
}

// completes takes the next byte, and reports whether it is the last that a command needs to be known by.
func (d *defuser) completes(c byte) bool {
	section := '0' <= c && c <= '9' && (d.endsIn("section_start:") || d.endsIn("section_end:")) // GitLab's
	d.recent[d.seen%len(d.recent)] = c
	d.seen++
	if c == '\n' || c == '\r' {
		d.visible = 0
	} else if ' ' < c && c < utf8.RuneSelf-1 {
		d.visible++
	}
	switch {
	case c == '[' && d.endsInHashes("["), c == ':' && d.visible == 2 && d.endsIn("::"):
		d.name, d.naming = d.name[:0], true
	case d.naming:
		d.name = append(d.name, c)
		known := slices.Contains(workflowCommands, string(d.name))
		d.naming = !known && len(d.name) < len(d.recent)
		return known || section
	}
	return section
}

// endsInHashes looks for "##" and then rest. An earlier stream may have ended in one "#", which is too common to break off.
func (d *defuser) endsInHashes(rest string) bool {
	return d.endsIn("##"+rest) || d.seen == 1+len(rest) && d.endsIn("#"+rest)
}

// unfinished reports whether the stream so far ends in the start of one of GitHub's commands.
func (d *defuser) unfinished() bool {
	begun := func(command string) bool { return strings.HasPrefix(command, string(d.name)) }
	return d.naming && slices.ContainsFunc(workflowCommands, begun) || d.endsInHashes("") || d.visible == 1 && d.endsIn(":")
}

func (d *defuser) endsIn(text string) bool {
	if d.seen < len(text) {
		return false
	}
	for back := 1; back <= len(text); back++ {
		if d.recent[(d.seen-back)%len(d.recent)] != text[len(text)-back] {
			return false
		}
	}
	return true
}

// defuseLine is for a line that agentbox itself prints.
func defuseLine(line []byte) []byte {
	if !InCI() || !bytes.ContainsAny(line, ":[") {
		return line
	}
	return new(defuser).defuse(nil, line)
}
