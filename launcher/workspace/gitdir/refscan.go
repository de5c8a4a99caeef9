package gitdir

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// refScan is what could be read of a git directory's refs.
type refScan struct {
	loose  Refs
	packed []byte
	idSize int
	// broken names loose refs that could not be read; err is about HEAD or packed-refs.
	broken []string
	err    error
}

// scanRefs reads loose refs first, so that a concurrent `git pack-refs` hides none.
func scanRefs(gitDir, commonDir files, idSize int) refScan {
	s := refScan{loose: Refs{}, idSize: idSize}
	s.walk(commonDir, "refs")
	packed, packedErr := readFile(commonDir, "packed-refs", maxRefsBytes)
	text, headErr := readFile(gitDir, head, maxLineBytes)
	if value, ok := parseLoose(text, idSize); ok {
		s.loose[head] = value
	} else if headErr == nil {
		headErr = errors.New("HEAD is not a valid ref")
	}
	s.packed, s.err = packed, errors.Join(unlessMissing(packedErr), headErr)
	return s
}

// all gives as many refs as could be read, also with an error.
func (s refScan) all() (Refs, error) {
	refs, err := parsePacked(s.packed, s.idSize)
	maps.Copy(refs, s.loose)
	return refs, errors.Join(s.err, err)
}

// findValue looks up one ref without parsing all of packed-refs.
func (s refScan) findValue(name string) string {
	if value, found := s.loose[name]; found {
		return value
	}
	before, _, found := bytes.Cut(s.packed, []byte(" "+name+"\n"))
	if id := string(before[bytes.LastIndexByte(before, '\n')+1:]); found && isID(id, s.idSize) {
		return id
	}
	return ""
}

// findCommit is the id that HEAD stands for, or "" on an unborn branch.
func (s refScan) findCommit() string {
	const maxSymbolicDepth = 5 // as in git
	value := s.loose[head]
	for range maxSymbolicDepth {
		name, found := strings.CutPrefix(value, symbolic)
		if !found {
			return value
		}
		value = s.findValue(name)
	}
	return ""
}

func (s *refScan) walk(root files, name string) {
	dir, err := openDir(root, name)
	var entries []fs.DirEntry
	if err == nil {
		defer dir.Close()
		entries, err = dir.ReadDir(maxLooseRefs + 1)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
		return
	} else if err != nil || len(s.loose)+len(s.broken)+len(entries) > maxLooseRefs {
		s.broken = append(s.broken, name)
		return
	}
	var refs []looseRef
	for _, entry := range entries {
		switch child := name + "/" + entry.Name(); {
		case !validRefName(child): // git ignores these too, such as locks
		case entry.IsDir():
			s.walk(root, child)
		case entry.Type().IsRegular():
			refs = append(refs, looseRef{name: child, file: entry.Name()})
		default:
			s.broken = append(s.broken, child)
		}
	}
	readLoose(int(dir.Fd()), refs, s.idSize)
	for _, ref := range refs {
		if ref.value != "" {
			s.loose[ref.name] = ref.value
		} else if !ref.gone {
			s.broken = append(s.broken, ref.name)
		}
	}
}

// looseRef has no value if it could not be read.
type looseRef struct {
	name, file, value string
	gone              bool
}

// readLoose spends three system calls on a ref, on all cores, since a repository can have thousands.
func readLoose(dir int, refs []looseRef, idSize int) {
	const worthAGoroutine = 256
	read := func(refs []looseRef) {
		var buffer [maxLineBytes]byte
		for i := range refs {
			fd, err := unix.Openat(dir, refs[i].file, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
			if refs[i].gone = errors.Is(err, unix.ENOENT); err != nil {
				continue
			}
			if n, _ := unix.Read(fd, buffer[:]); n > 0 && n < len(buffer) {
				refs[i].value, _ = parseLoose(buffer[:n], idSize)
			}
			_ = unix.Close(fd)
		}
	}
	if len(refs) < worthAGoroutine {
		read(refs)
		return
	}
	var readers sync.WaitGroup
	for some := range slices.Chunk(refs, len(refs)/runtime.GOMAXPROCS(0)+1) {
		readers.Go(func() { read(some) })
	}
	readers.Wait()
}

func parseLoose(text []byte, idSize int) (value string, ok bool) {
	value = strings.TrimSpace(string(text))
	if target, found := strings.CutPrefix(value, symbolic); found && validRefName(target) || isID(value, idSize) {
		return value, true
	}
	return "", false
}
