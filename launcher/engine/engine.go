// Package engine is what the launcher asks of any way to run a box. An engine
// carries a Plan out exactly or not at all, and decides nothing.
package engine

import (
	"context"
	"errors"

	"agentbox/launcher/inside/link"
	"agentbox/launcher/plan"
)

// Engine makes boxes.
type Engine interface {
	// Start makes a box whose init waits for requests. It may keep files in dir, the run's folder.
	Start(ctx context.Context, p *plan.Plan, dir string) (Box, error)
	// Sweep returns once nothing is left of a box whose launcher died.
	Sweep(ctx context.Context, id, dir string) error
}

// Eager is an Engine that can begin a box while the launcher is still planning it.
type Eager interface {
	Engine
	// Begin goes by the Plan's id, image, user, init and limits. discard ends a box that Start has not taken.
	Begin(p *plan.Plan) (discard func())
}

// Cluster is an Engine that logs in to a service, and has it make the box from a description.
type Cluster interface {
	Engine
	// Check refuses a Plan that cannot be described.
	Check(p *plan.Plan) error
	// Manifests is what Start would send.
	Manifests(p *plan.Plan, dir string) ([]byte, error)
	// Logins lists the files that hold the caller's login, and name programs to get it with.
	Logins(home string) []string
}

// Box is a running box.
type Box interface {
	// Init is the way to the box's init.
	Init() *link.Client
	// Close returns once nothing in the box runs. Its error, if any, says why a box ended unasked.
	Close() error
}

// Remote is a Box on copies of its mounts' sources. Files cross continuously, and the rest in Close.
type Remote interface {
	Box
	// Flush returns once the changes to files from before the call have crossed both ways,
	// except those of files that are in use or keep changing.
	Flush(ctx context.Context) error
	// DownloadCommits brings the sources of plan.Mount.GitDir up to date, after a Flush, if git in the box is idle.
	// Nothing else writes them before Close. After an error they must not be read. It is to be polled, by one goroutine.
	DownloadCommits(ctx context.Context) error
}

// ErrDownloadPending, from a Remote's Close or from Sweep, means that the copies are kept for a later Sweep.
var ErrDownloadPending = errors.New("some of the box's changes are still on its machine")

// Unrecoverable is a Sweep's error that no second attempt would mend. Nothing of the box can reach the caller's files any more.
type Unrecoverable struct{ Cause error }

func (e *Unrecoverable) Error() string { return e.Cause.Error() }

// Sysctls are set in every box's network namespace: init has no privilege,
// and must listen on the ports of DNS and HTTP.
func Sysctls() map[string]string {
	return map[string]string{"net.ipv4.ip_unprivileged_port_start": "0"}
}
