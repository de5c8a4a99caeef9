package inside

import (
	"errors"
	"os"
	"sync"
	"syscall"
)

// reaper is the only caller of wait, so that orphans never linger as zombies.
type reaper struct {
	mu      sync.Mutex
	changed *sync.Cond
	// busy is false only while init has no child at all.
	busy    bool
	spawned int
	watched map[int]chan syscall.WaitStatus
}

func newReaper() *reaper {
	r := &reaper{watched: map[int]chan syscall.WaitStatus{}}
	r.changed = sync.NewCond(&r.mu)
	return r
}

// spawn starts a process. The channel gives its stops and then its end.
func (r *reaper) spawn(path string, argv []string, attr *syscall.ProcAttr) (int, <-chan syscall.WaitStatus, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pid, err := syscall.ForkExec(path, argv, attr)
	if err != nil {
		return 0, nil, err
	}
	changes := make(chan syscall.WaitStatus, 2)
	r.watched[pid] = changes
	r.spawned++
	if !r.busy {
		r.busy = true
		go r.reap()
	}
	return pid, changes, nil
}

func (r *reaper) reap() {
	for busy := true; busy; {
		r.mu.Lock()
		spawned := r.spawned
		r.mu.Unlock()

		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil)

		r.mu.Lock()
		if err == nil {
			r.deliver(pid, status)
		}
		busy = !errors.Is(err, syscall.ECHILD) || spawned != r.spawned
		r.busy = busy
		r.changed.Broadcast()
		r.mu.Unlock()
	}
}

func (r *reaper) deliver(pid int, status syscall.WaitStatus) {
	changes, watched := r.watched[pid]
	switch {
	case !watched:
	case !status.Stopped():
		delete(r.watched, pid)
		changes <- status
	case len(changes) == 0: // a stop must never take the room of the end
		changes <- status
	}
}

// killAll returns once no process that init started, or that those started, is left.
func (r *reaper) killAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.busy {
		if os.Getpid() == 1 {
			_ = syscall.Kill(-1, syscall.SIGKILL)
		} else {
			for pid := range r.watched {
				_ = syscall.Kill(-pid, syscall.SIGKILL)
			}
			killChildren()
		}
		r.changed.Wait()
	}
}
