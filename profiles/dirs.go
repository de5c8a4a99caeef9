package profiles

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
)

// Dirs says where the caller's home and agentbox's own folders are.
type Dirs struct {
	Home, Config, State, Cache, Data string
}

// UserDirs follows the XDG base directory rules on every system. It creates nothing.
func UserDirs() (Dirs, error) {
	home := os.Getenv("HOME")
	if !filepath.IsAbs(home) {
		return Dirs{}, errors.New("HOME is not set to an absolute path\nfix: export HOME=/path/to/your/home")
	}
	under := func(variable, fallback string) string {
		base := os.Getenv(variable)
		if !filepath.IsAbs(base) {
			base = filepath.Join(home, fallback)
		}
		return filepath.Join(base, "agentbox")
	}
	return Dirs{
		Home:   filepath.Clean(home),
		Config: under("XDG_CONFIG_HOME", ".config"),
		State:  under("XDG_STATE_HOME", ".local/state"),
		Cache:  under("XDG_CACHE_HOME", ".cache"),
		Data:   under("XDG_DATA_HOME", ".local/share"),
	}, nil
}

// Project is the folder for the state of the project at workspace.
func (d Dirs) Project(workspace string) string {
	sum := sha256.Sum256([]byte(workspace))
	return filepath.Join(d.State, "projects", hex.EncodeToString(sum[:10]))
}
