package docker

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"agentbox/launcher/engine"
	"agentbox/launcher/fspath"
	"agentbox/launcher/plan"
)

// shareInit mounts init from a copy in the run's folder, as a virtual machine
// may see nothing outside the caller's home, where programs are installed.
func shareInit(layout engine.Layout, p *plan.Plan, dir string) error {
	for i, mount := range layout.Mounts {
		if mount.Target == p.Init[0] && !fspath.Within(mount.Source, p.User.Home) {
			layout.Mounts[i].Source = filepath.Join(dir, "files", "init")
			return copyProgram(mount.Source, layout.Mounts[i].Source)
		}
	}
	return nil
}

func copyProgram(from, to string) error {
	program, err := os.Open(from)
	if err != nil {
		return err
	}
	defer program.Close()
	copied, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, program)
	return errors.Join(err, copied.Chmod(0o755), copied.Close())
}
