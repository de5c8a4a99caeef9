package syscalls

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Child is a forked process that waits for Release before it runs its List. Call Finish or End, unless it execs.
type Child struct {
	Pid int

	list *List
	job  *job
	// conn carries the go-ahead one way and the outcome the other.
	conn *os.File
}

// job is all the memory that a child uses. The parent keeps it alive until the child has gone or replaced itself.
type job struct {
	calls               []*Call
	parentEnd, childEnd uintptr
	report              [2]uint32
	stack               []byte
}

// Fork makes a child in the namespaces that cloneFlags asks for. All its
// signals are blocked, as Go's handlers cannot run there; see UnblockSignals.
func (l *List) Fork(cloneFlags uintptr) (*Child, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	defer unix.Close(ends[1])
	conn := os.NewFile(uintptr(ends[0]), "child")

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, before unix.Sigset_t
	all.Val[0] = ^all.Val[0]
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &before); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	j := &job{calls: l.calls, parentEnd: uintptr(ends[0]), childEnd: uintptr(ends[1])}
	pid, errno := clone(cloneFlags|uintptr(unix.SIGCHLD), j)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
	if errno != 0 {
		return nil, errors.Join(errno, conn.Close())
	}
	return &Child{Pid: pid, list: l, job: j, conn: conn}, nil
}

// UnblockSignals appends the calls that must come just before an exec. Go's handlers go
// first: a signal may be waiting, as from the terminal, and one would run in the parent's memory.
func (l *List) UnblockSignals() {
	none, byDefault := new(uint64), new([4]uint64) // struct sigaction
	for signal := 1; signal <= 64; signal++ {
		l.Try(unix.SYS_RT_SIGACTION, Int(signal), Ptr(byDefault), Int(0), Size(none)) // SIGKILL and SIGSTOP have none
	}
	l.Add(unix.SYS_RT_SIGPROCMASK, Int(unix.SIG_SETMASK), Ptr(none), Int(0), Size(none))
}

// work is the whole life of a child.
//
//go:nosplit
//go:norace
//go:nocheckptr
func work(j *job) {
	_, _, _ = syscall.RawSyscall6(unix.SYS_CLOSE, j.parentEnd, 0, 0, 0, 0, 0)
	if n, _, _ := syscall.RawSyscall6(unix.SYS_READ, j.childEnd, uintptr(unsafe.Pointer(&j.report)), 1, 0, 0, 0); n == 1 {
		index, errno := run(j.calls)
		j.report[0], j.report[1] = uint32(index), uint32(errno)
		_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, j.childEnd, uintptr(unsafe.Pointer(&j.report)), 8, 0, 0, 0)
	}
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 0, 0, 0, 0, 0, 0)
	}
}

// Release lets the child run, and returns once it has failed, finished or replaced itself.
func (c *Child) Release() error {
	if err := c.release(); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// Finish lets a child run whose List has no exec, and succeeds only if it made every call.
func (c *Child) Finish() error {
	err := c.release()
	go c.End()
	if errors.Is(err, io.EOF) {
		return errors.New("a process of agentbox's was killed while it changed the box")
	}
	return err
}

func (c *Child) release() error {
	defer runtime.KeepAlive(c.job)
	defer c.conn.Close()
	if _, err := c.conn.Write([]byte{0}); err != nil {
		return err
	}
	var report [8]byte
	if _, err := io.ReadFull(c.conn, report[:]); err != nil {
		return err
	}
	if errno := syscall.Errno(binary.NativeEndian.Uint32(report[4:])); errno != 0 {
		return c.list.failure(int(binary.NativeEndian.Uint32(report[:4])), errno)
	}
	return nil
}

// End kills and reaps the child.
func (c *Child) End() {
	defer runtime.KeepAlive(c.job)
	_ = c.conn.Close()
	_ = unix.Kill(c.Pid, unix.SIGKILL)
	for {
		if _, err := unix.Wait4(c.Pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// MapID gives the child's new user namespace one uid and one gid.
func (c *Child) MapID(insideUID, outsideUID, insideGID, outsideGID int) error {
	write := func(name, text string) error {
		return os.WriteFile(fmt.Sprintf("/proc/%d/%s", c.Pid, name), []byte(text), 0)
	}
	if outsideGID == os.Getegid() { // the price of mapping without privilege
		if err := write("setgroups", "deny"); err != nil {
			return err
		}
	}
	if err := write("uid_map", fmt.Sprintf("%d %d 1", insideUID, outsideUID)); err != nil {
		return err
	}
	return write("gid_map", fmt.Sprintf("%d %d 1", insideGID, outsideGID))
}
