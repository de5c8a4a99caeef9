package report

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agentbox/launcher/fspath"
	"agentbox/launcher/message"
	"agentbox/launcher/pkg/safefs"
)

// File is where --report writes: an absolute path with no link in it, or a
// stream such as /dev/stdout. It may lie where the box writes, so no link that
// appears there is followed. The empty File is nowhere.
type File string

// NewFile checks that a report can be written at path. It follows a link to one
// of the folders only where no box can have made it, and never one at path itself.
func NewFile(path string, boxWrites func(dir string) bool) (File, error) {
	whole, err := filepath.Abs(path)
	if err != nil || File(whole).IsStream() {
		return File(whole), err
	}
	dir, err := resolve(filepath.Dir(whole), boxWrites)
	file := File(filepath.Join(dir, filepath.Base(whole)))
	if err == nil && strings.HasSuffix(path, "/") {
		err = unix.EISDIR
	}
	if err == nil {
		err = file.check()
	}
	if err != nil {
		return "", File(whole).unwritable(err)
	}
	return file, nil
}

func (f File) unwritable(cause error) error {
	return message.WithFix(fmt.Errorf("cannot write the report to %q: %w", f, cause), "name a file in a real folder that you can write to, and that has room")
}

// IsStream reports whether only this process can write to f.
func (f File) IsStream() bool {
	return slices.Contains([]string{"/dev", "/dev/fd", "/proc/self/fd"}, filepath.Dir(string(f)))
}

func resolve(dir string, boxWrites func(string) bool) (string, error) {
	way, err := fspath.FollowOwn(dir, boxWrites)
	for at := way.End; way.BoxFolder != "" && at != way.BoxFolder; at = filepath.Dir(at) {
		if _, err := os.Readlink(at); err == nil {
			return "", fmt.Errorf("%q is a link, in a folder that a box can write to", at)
		}
	}
	return way.End, err
}

func (f File) check() error {
	if info, err := os.Lstat(string(f)); err == nil && info.IsDir() {
		return unix.EISDIR
	}
	for dir := range safefs.Upwards(filepath.Dir(string(f))) {
		if err := unix.Access(dir, unix.W_OK); err == nil {
			break
		} else if !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return nil
}

// Remove takes away an earlier report, which must not pass for a new run's.
func (f File) Remove() error {
	if f == "" || f.IsStream() {
		return nil
	}
	dir, err := safefs.Open(filepath.Dir(string(f)))
	if err == nil {
		defer dir.Close()
		err = dir.Remove(filepath.Base(string(f)))
	}
	if err == nil || errors.Is(err, unix.ENOENT) {
		return nil
	}
	return f.unwritable(err)
}

// Write stores the report as JSON, in one step.
func (f File) Write(r *Report) error {
	if f == "" {
		return nil
	}
	text, err := r.JSON()
	if err != nil {
		return err
	}
	return f.WriteText(text)
}

// WriteText stores any form of a report.
func (f File) WriteText(text string) error {
	write := f.replace
	if f.IsStream() {
		write = f.send
	}
	if err := write([]byte(text)); err != nil {
		return f.unwritable(err)
	}
	return nil
}

func (f File) send(text []byte) error {
	// Opening these anew fails where they are another user's pipes.
	stream, own := map[File]*os.File{"/dev/stdout": os.Stdout, "/dev/stderr": os.Stderr}[f]
	if !own {
		var err error
		if stream, err = os.OpenFile(string(f), os.O_WRONLY|os.O_APPEND, 0); err != nil {
			return err
		}
		defer stream.Close()
	}
	_, err := stream.Write(text)
	return err
}

// replace first moves aside what the box has put in the way, so that whoever
// reads the path gets the true report.
func (f File) replace(text []byte) error {
	root, err := safefs.Open("/")
	if err != nil {
		return err
	}
	defer root.Close()
	name := strings.TrimPrefix(string(f), "/")
	for _, at := range slices.Backward(slices.Collect(safefs.Upwards(name))) {
		stat, err := root.Stat(at)
		if err != nil {
			break
		}
		if isFolder := stat.Kind() == safefs.Directory; isFolder == (at == name) {
			if err := root.Move(at, root, at+".moved-"+strings.ToLower(rand.Text()[:8])); err != nil {
				return err
			}
		} else if isFolder && stat.Perm()&0o100 == 0 {
			_ = root.Chmod(at, stat.Perm()|0o700) // If that fails, so does the write.
		}
	}
	return root.WriteFile(name, 0o644, bytes.NewReader(text))
}

// Load reads what Write stored.
func Load(path string) (*Report, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, message.WithFix(err, "name a file that `agentbox run --report` wrote")
	}
	r := new(Report)
	err = json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), r)
	switch {
	case r.SchemaVersion > SchemaVersion:
		return nil, message.WithFix(fmt.Errorf("%q was written by a newer agentbox", path), "upgrade agentbox")
	case err == nil && r.SchemaVersion == 0:
		err = errors.New("it has no schemaVersion")
	}
	if err != nil {
		return nil, message.WithFix(fmt.Errorf("%q is not a report in UTF-8: %w", path, err), "name a file that `agentbox run --report` wrote")
	}
	return r, nil
}
