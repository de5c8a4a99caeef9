package settle

import (
	"context"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"agentbox/launcher/plan"
	"agentbox/launcher/record"
)

// Sentinel settles the run at once if the launcher is killed. It is a shell
// that waits on a pipe, as that takes far less memory than a second agentbox.
type Sentinel struct {
	mu        sync.Mutex
	pipe      *os.File
	dismissed bool
}

// Post starts the watch over the run with that id. It hands mask on, for the run's report.
func (s *Sentinel) Post(agentbox, id string, mask record.Mask) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dismissed {
		return
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return
	}
	defer theirs.Close()
	shell := exec.Command("/bin/sh", "-c", `read -r _ || exec "$0" `+Command+` "$1"`, agentbox, id)
	shell.Dir, shell.Stdin, shell.SysProcAttr = "/", theirs, &syscall.SysProcAttr{Setsid: true}
	shell.Env = append(os.Environ(), mask.Environ()...)
	s.pipe = ours
	if shell.Start() == nil {
		go func() { _ = shell.Wait() }()
	}
}

// Dismiss ends the watch, or keeps it from starting.
func (s *Sentinel) Dismiss() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dismissed = true
	if s.pipe != nil {
		_, _ = s.pipe.WriteString("\n")
		_ = s.pipe.Close()
	}
}

// Command is the hidden command that calls After.
const Command = "__settle"

// After waits until the run's launcher has gone, and settles the run.
func After(ctx context.Context, id string) error {
	dirs, err := plan.UserDirs()
	if err != nil {
		return err
	}
	run, mask := record.Store{Dirs: dirs}.Run(id), record.InheritMask()
	if err := run.AwaitClaim(); err != nil {
		return err
	}
	defer run.Release()
	if err := takeOver(ctx, run, mask); err != nil || mask.IsEmpty() {
		return err
	}
	// This is also due if another command, which lacks the secrets, settled the run first.
	start, err := run.ReadStart()
	if err != nil {
		return err
	}
	start.Mask = mask
	return saveRedacted(run, start)
}
