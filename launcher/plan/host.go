package plan

import (
	"os"
	"strings"

	"agentbox/launcher/fspath"
	"agentbox/profiles"
)

// Host is what a Plan depends on besides the Profile and the files that it names.
type Host struct {
	Dirs     profiles.Dirs
	UID, GID int
	Env      map[string]string
	// Binary is the agentbox program that becomes init.
	Binary Binary
}

// ThisHost describes the caller.
func ThisHost(dirs profiles.Dirs) (Host, error) {
	binary, err := thisBinary()
	return Host{Dirs: dirs, UID: os.Geteuid(), GID: os.Getegid(), Env: ParseEnv(os.Environ()), Binary: binary}, err
}

// ParseEnv reads entries of the form NAME=VALUE.
func ParseEnv(entries []string) map[string]string {
	env := map[string]string{}
	for _, entry := range entries {
		if name, value, found := strings.Cut(entry, "="); found {
			env[name] = value
		}
	}
	return env
}

// UnprivilegedID is the box's uid and gid when the caller is root. Debian and
// systemd both leave it unassigned, and it fits a container's 16-bit id range.
const UnprivilegedID = 65521

func (h Host) user() User {
	user := User{Name: h.Env["USER"], UID: h.UID, GID: h.GID, Home: h.Dirs.Home}
	if user.UID == 0 {
		user.UID = UnprivilegedID
	}
	if h.UID == 0 || user.GID == 0 {
		user.GID = UnprivilegedID
	}
	if h.UID == 0 || user.Name == "" || user.Name == "root" || strings.ContainsAny(user.Name, ":\n") {
		user.Name = "agent"
	}
	return user
}

// UserDirs resolves the folders that mounts come from, as engines follow no link.
func UserDirs() (profiles.Dirs, error) {
	dirs, err := profiles.UserDirs()
	dirs.State, dirs.Cache = fspath.Resolve(dirs.State), fspath.Resolve(dirs.Cache)
	return dirs, err
}
