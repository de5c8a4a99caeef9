package record

import "path/filepath"

// These places in a run's folder are made by its launcher, and used by other processes too.

// ControlSocket is where a live run answers the caller's other commands.
func (r *Run) ControlSocket() string { return filepath.Join(r.Dir, "control.sock") }

// MessagesFile holds what agentbox itself said once the run had detached.
func (r *Run) MessagesFile() string { return filepath.Join(r.Dir, "messages") }

// DevcontainerDir holds what the run's dev container does not keep.
func (r *Run) DevcontainerDir() string { return filepath.Join(r.Dir, "devcontainer") }

// SidecarsDir has a folder for each sidecar, which its engine takes for a run's.
func (r *Run) SidecarsDir() string { return filepath.Join(r.DevcontainerDir(), "sidecars") }
