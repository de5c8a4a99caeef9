package link

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// OverSocket makes a Link of a Unix socket. Each stream is a socket pair of its
// own, and sockets can be passed out of the box, so their bytes skip init.
func OverSocket(conn *net.UnixConn) Link { return socketLink{conn} }

type socketLink struct{ *net.UnixConn }

func (l socketLink) Open() (Stream, error) {
	ours, theirs, err := SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	if err := SendSocket(l.UnixConn, theirs); err != nil {
		_ = ours.Close()
		return nil, err
	}
	return ours, nil
}

func (l socketLink) Accept() (Stream, error) {
	file, err := receiveSocket(l.UnixConn)
	if err != nil {
		return nil, err
	}
	return UnixConn(file)
}

// SocketPair returns a connection and its other end, for another process.
func SocketPair() (*net.UnixConn, *os.File, error) {
	// macOS cannot set close-on-exec in the same call.
	syscall.ForkLock.RLock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(fds[0])
		unix.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	theirs := os.NewFile(uintptr(fds[1]), "link")
	ours, err := UnixConn(os.NewFile(uintptr(fds[0]), "link"))
	if err != nil {
		_ = theirs.Close()
		return nil, nil, err
	}
	return ours, theirs, nil
}

// UnixConn takes file over as a connection.
func UnixConn(file *os.File) (*net.UnixConn, error) {
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	if unixConn, ok := conn.(*net.UnixConn); ok {
		return unixConn, nil
	}
	_ = conn.Close()
	return nil, errors.New("not a Unix socket")
}

// SendSocket gives the other side a copy of socket.
func SendSocket(over *net.UnixConn, socket syscall.Conn) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) {
		_, _, sendErr = over.WriteMsgUnix([]byte{0}, unix.UnixRights(int(fd)), nil)
	})
	return errors.Join(err, sendErr)
}

func receiveSocket(over *net.UnixConn) (*os.File, error) {
	control := make([]byte, unix.CmsgLen(4)) // room for exactly one
	n, controlSize, _, _, err := over.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	if n == 0 {
		return nil, io.EOF
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlSize])
	if err != nil || len(messages) != 1 {
		return nil, errors.New("no socket was passed")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(fds) != 1 {
		return nil, errors.New("no socket was passed")
	}
	return os.NewFile(uintptr(fds[0]), "socket"), nil
}

// atShortPath calls use with an address for the socket at path, which may be
// longer than the 108 bytes that an address can hold.
func atShortPath[Socket any](path string, use func(network string, addr *net.UnixAddr) (Socket, error)) (none Socket, err error) {
	if runtime.GOOS == "linux" {
		dir, err := os.Open(filepath.Dir(path))
		if err != nil {
			return none, err
		}
		defer dir.Close()
		path = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))
	}
	return use("unix", &net.UnixAddr{Name: path, Net: "unix"})
}

// ListenAt listens on a socket file, which the caller removes.
func ListenAt(path string) (*net.UnixListener, error) {
	listener, err := atShortPath(path, net.ListenUnix)
	if err == nil {
		listener.SetUnlinkOnClose(false)
	}
	return listener, err
}

// DialAt connects to a socket file.
func DialAt(path string) (*net.UnixConn, error) {
	return atShortPath(path, func(network string, addr *net.UnixAddr) (*net.UnixConn, error) {
		return net.DialUnix(network, nil, addr)
	})
}
