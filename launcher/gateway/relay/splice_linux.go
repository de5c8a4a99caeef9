package relay

import (
	"cmp"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

const pipeSize = 512 << 10

// splicer moves bytes between two sockets inside the kernel. io.Copy does that
// too, but holds a pipe for as long as the connection lives, and pools it afterwards.
func splicer(dst, src net.Conn) (step func() error, release func(), ok bool) {
	to, toTCP := dst.(*net.TCPConn)
	from, fromTCP := src.(*net.TCPConn)
	if !toTCP || !fromTCP {
		return nil, nil, false
	}
	writer, writerErr := to.SyscallConn()
	reader, readerErr := from.SyscallConn()
	var pipe [2]int
	if writerErr != nil || readerErr != nil || unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return nil, nil, false
	}
	_, _ = unix.FcntlInt(uintptr(pipe[0]), unix.F_SETPIPE_SZ, pipeSize) // a small pipe is only slower

	var moved int
	var failure error
	splice := func(in, out, size int) (done bool) {
		for {
			n, err := unix.Splice(in, nil, out, nil, size, unix.SPLICE_F_NONBLOCK|unix.SPLICE_F_MOVE)
			if err != unix.EINTR {
				moved, failure = int(n), os.NewSyscallError("splice", err)
				return err != unix.EAGAIN
			}
		}
	}
	step = func() error {
		err := reader.Read(func(fd uintptr) bool { return splice(int(fd), pipe[1], pipeSize) })
		if err = cmp.Or(err, failure); err != nil {
			return err
		} else if moved == 0 {
			return io.EOF
		}
		for left := moved; left > 0; left -= moved {
			err := writer.Write(func(fd uintptr) bool { return splice(pipe[0], int(fd), left) })
			if err != nil || failure != nil {
				return errWrite
			}
		}
		return nil
	}
	return step, func() { unix.Close(pipe[0]); unix.Close(pipe[1]) }, true
}
