package syscalls

import (
	"errors"
	"testing"

	"golang.org/x/sys/unix"
)

// Go's handler would drop this signal, after running on the child's small stack in the parent's heap.
func TestASignalThatWaitedMeetsNoHandlerOfGos(t *testing.T) {
	var calls List
	calls.UnblockSignals()
	child, err := calls.Fork(0)
	if err != nil {
		t.Fatal(err)
	}
	if err := unix.Kill(child.Pid, unix.SIGUSR1); err != nil {
		t.Fatal(err)
	}
	if err := child.Release(); err != nil {
		t.Fatal(err)
	}
	var status unix.WaitStatus
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Wait4(child.Pid, &status, 0, nil)
	}
	if err != nil || status.Signal() != unix.SIGUSR1 {
		t.Errorf("the child ended with status %#x, error %v", status, err)
	}
}
