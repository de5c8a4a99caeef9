package console

import (
	"errors"
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// A launcher with very many mounts or connections has that many files open.
func TestInputWorksAmongThousandsOfOpenFiles(t *testing.T) {
	pipe := func(number int) (reader, writer *os.File) {
		low, writer, pipeErr := os.Pipe()
		high, err := unix.FcntlInt(low.Fd(), unix.F_DUPFD_CLOEXEC, number)
		if err := errors.Join(pipeErr, err, low.Close()); err != nil {
			t.Fatal(err)
		}
		return os.NewFile(uintptr(high), "pipe"), writer
	}
	from, keys := pipe(1100)
	wake, cancel := pipe(2200)
	in := &input{from: from, wake: wake}
	_, _ = keys.WriteString("typed")
	if n, err := in.Read(make([]byte, 10)); n != len("typed") || err != nil {
		t.Errorf("read %d bytes: %v", n, err)
	}
	_ = cancel.Close()
	if _, err := in.Read(make([]byte, 10)); !errors.Is(err, io.EOF) {
		t.Errorf("a read that was called off gave %v", err)
	}
	_ = keys.Close()
}
