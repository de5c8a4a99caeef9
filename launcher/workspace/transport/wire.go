// Package transport gives a filesync.Synchronizer a replica on another machine.
//
// A Server has the directories, and an Endpoint reaches one of them. Each request
// has a stream of its own and names its directory, so requests run concurrently and
// the Server keeps nothing open. The Server is untrusted: every name, size and count
// that it sends is validated, and Limits bound what one pass accepts.
package transport

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agentbox/launcher/message"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/filesync"
)

type operation uint64

const (
	opUpload operation = iota + 1
	opWait
	opDrain
	opListTree
	opInspectGit
	// The operations from here on are Directory's methods.
	opWatch
	opList
	opLookup
	opRead
	opIsOpenForWriting
	opMakeReadable
	opApply
	opRemoveAll
)

const (
	maxNameBytes  = 255
	maxPathBytes  = (safefs.MaxDepth + 1) * (maxNameBytes + 1)
	maxLinkBytes  = 4096
	maxErrorBytes = 1024
	bufferBytes   = 32 << 10
)

// Error is a failure of the Server, or of the connection to it. Any other error is local.
type Error struct {
	text  string
	cause error
}

func (e *Error) Error() string { return e.text }
func (e *Error) Unwrap() error { return e.cause }

func newError(format string, args ...any) error {
	cause := fmt.Errorf(format, args...)
	return &Error{cause.Error(), cause}
}

// wireErrors are the causes that a Synchronizer tells apart. Each is sent as its index, as error numbers differ between systems.
var wireErrors = []error{
	filesync.ErrReplicaLost, safefs.ErrChanged, safefs.ErrInUse, unix.ENOENT, unix.ENOTDIR, unix.ELOOP,
	unix.ENOTEMPTY, unix.EBUSY, unix.ENAMETOOLONG, fs.ErrPermission,
}

// encoder keeps its first error, which Flush returns.
type encoder struct{ *bufio.Writer }

func (e encoder) putUint(value uint64) {
	_, _ = e.Write(binary.AppendUvarint(e.AvailableBuffer(), value))
}
func (e encoder) putInt(value int64) { e.putUint(uint64(value)) }
func (e encoder) putCount(count int) { e.putUint(uint64(count)) }

func (e encoder) putBool(value bool) {
	if value {
		e.putUint(1)
	} else {
		e.putUint(0)
	}
}

func (e encoder) putBytes(data []byte) {
	e.putCount(len(data))
	_, _ = e.Write(data)
}

func (e encoder) putString(text string) {
	e.putCount(len(text))
	_, _ = e.WriteString(text)
}

func (e encoder) putStat(stat safefs.Stat) {
	e.putUint(stat.ID.Inode)
	for _, value := range [...]int64{stat.ID.Born, stat.Size, stat.Modified, stat.Changed, int64(stat.Mode), int64(stat.Links), int64(stat.Owner), int64(stat.Blocks)} {
		e.putInt(value)
	}
}

// putStatus sends err, and reports whether it is nil.
func (e encoder) putStatus(err error) bool {
	if e.putBool(err != nil); err != nil {
		e.putCount(1 + slices.IndexFunc(wireErrors, func(cause error) bool { return errors.Is(err, cause) }))
		text := err.Error()
		e.putString(text[max(0, len(text)-maxErrorBytes):]) // The cause follows the path.
	}
	return err == nil
}

// decoder returns zero values after its first error.
type decoder struct {
	reader *bufio.Reader
	err    error
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

func (d *decoder) reject(format string, args ...any) {
	d.fail(newError("the box's machine sent an invalid response: "+format, args...))
}

func (d *decoder) checkRead(err error) {
	if err != nil {
		d.fail(&Error{text: "the transfer was interrupted: " + err.Error()})
	}
}

func (d *decoder) getUint(limit uint64) (value uint64) {
	if d.err == nil {
		var err error
		value, err = binary.ReadUvarint(d.reader)
		if d.checkRead(err); value > limit {
			d.reject("the number %d exceeds %d", value, limit)
		}
	}
	if d.err != nil {
		return 0
	}
	return value
}

func (d *decoder) getInt() int64          { return int64(d.getUint(math.MaxUint64)) }
func (d *decoder) getSize() int64         { return int64(d.getUint(math.MaxInt64)) }
func (d *decoder) getUint32() uint32      { return uint32(d.getUint(math.MaxUint32)) }
func (d *decoder) getCount(limit int) int { return int(d.getUint(uint64(limit))) }
func (d *decoder) getBool() bool          { return d.getUint(1) == 1 }

func (d *decoder) getBytes(limit int) []byte {
	data := make([]byte, d.getCount(limit))
	_, err := io.ReadFull(d.reader, data)
	d.checkRead(err)
	return data
}

func isValidName(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= maxNameBytes && !strings.ContainsAny(name, "/\x00")
}

func (d *decoder) getName() string {
	name := string(d.getBytes(maxNameBytes))
	if !isValidName(name) {
		d.reject("the name %q", name)
	}
	return name
}

// getPath returns "." or a series of valid names.
func (d *decoder) getPath() string {
	path := string(d.getBytes(maxPathBytes))
	for name := range strings.SplitSeq(path, "/") {
		if !isValidName(name) && path != "." {
			d.reject("the path %.200q", path)
			break
		}
	}
	return path
}

func (d *decoder) getStat() safefs.Stat {
	return safefs.Stat{
		ID: safefs.ID{Inode: d.getUint(math.MaxUint64), Born: d.getInt()}, Size: d.getSize(), Modified: d.getInt(), Changed: d.getInt(),
		Mode: uint32(d.getUint(math.MaxUint16)), Links: d.getUint32(), Owner: d.getUint32(), Blocks: d.getUint32(),
	}
}

// getStatus returns the error that was sent, or else the decoder's.
func (d *decoder) getStatus() error {
	if !d.getBool() {
		return d.err
	}
	index, text := d.getCount(len(wireErrors)), d.getBytes(maxErrorBytes)
	if d.err != nil {
		return d.err
	}
	sent := &Error{text: message.Text(string(text))}
	if index > 0 {
		sent.cause = wireErrors[index-1]
	}
	return sent
}
