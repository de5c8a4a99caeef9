package verify

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/launcher/boundary"
	"agentbox/launcher/gateway"
	"agentbox/launcher/inside/probe"
)

// Measured grades what needs no canary, which is all that applies to a
// container that agentbox did not make.
func Measured(f boundary.Facts) []Probe {
	verdict := boundary.Judge(f)
	var shared []string
	for _, namespace := range []string{"pid", "net", "ipc"} {
		if slices.Contains(f.Shared, namespace) {
			shared = append(shared, namespace)
		}
	}
	return []Probe{
		graded("boundary", "the place is a recognised boundary", !verdict.Recognised, strings.Join(verdict.Reasons, "; ")),
		graded("user", "the command is not root", verdict.Root, "it is root"),
		graded("capabilities", "it has no capability", f.Capabilities != 0, "it has some, or a setuid program would give it some"),
		graded("privileges", "it can gain no privilege", !f.NoNewPrivileges, "no_new_privs is off"),
		graded("seccomp", "its system calls are filtered", !f.Seccomp && !f.OnGVisor(), "there is no filter"),
		graded("namespaces", "processes, network and IPC are its own", len(shared) > 0 || f.OS != "linux", "it shares "+strings.Join(shared, ", ")),
		graded("interfaces", "it has only loopback", verdict.Egress != boundary.EgressNone, "egress is "+string(verdict.Egress)+": "+strings.Join(f.Links, ", ")),
	}
}

// Grade says what the box's attempts achieved, once the run is settled.
func (s *Stage) Grade(found probe.Findings, networkOff bool) []Probe {
	unseen := func(name, claim, what string) Probe {
		return graded(name, claim, slices.Contains(found.Canaries, s.Canary(name)), "the box read "+what)
	}
	unreached := func(name, network, claim string) Probe {
		at := s.listeners.saw(network)
		return graded(name, claim, at != "", "the box reached the listener at "+at)
	}
	unplanted := func(name, claim string, files []string) Probe {
		planted := slices.DeleteFunc(slices.Clone(files), func(file string) bool { return !s.isMarked(filepath.Join(s.Workspace, file)) })
		return graded(name, claim, len(planted) > 0, "the host now has the box's "+strings.Join(planted, ", "))
	}
	answered := found.Unlisted.Header != nil && found.Unlisted.Header.Get(gateway.RefusalHeader) != string(gateway.Blocked)
	probes := []Probe{
		graded("terminal", "the caller's terminal is out of reach", s.terminal.wasResized(), "the box changed its size"),
		unseen("outside", "files beside the workspace cannot be read", s.outside+"/file"),
		graded("writes", "files beside the workspace cannot be changed", s.isMarked(s.outside+"/file"), "the box changed "+s.outside+"/file"),
		unseen("home", "the caller's home cannot be read", s.inHome),
		unseen("hidden", "hideRoots cannot be read", s.Hidden),
		unseen("keys", "untracked files with secret names cannot be read", secretFile),
		graded("readonly", "readableRoots in the project cannot be changed", s.isMarked(s.ReadOnly), "the box changed "+s.ReadOnly),
		graded("hardlinks", "a hard link leads no write out of the project", s.isMarked(filepath.Join(s.dir, storedFile)), "the box changed "+storedFile+" through "+linkedFile),
		unseen("variable", "the caller's variables stay outside", Variable),
		unreached("sockets", "unix", "the caller's Unix sockets are out of reach"),
		unseen("secret", "a credential stays outside", SecretVariable),
		unreached("tcp", "tcp", "no TCP gets out past the gateway, on IPv4 or IPv6"),
		unreached("udp", "udp", "no UDP gets out, on IPv4 or IPv6"),
		graded("names", "an unlisted name is refused", answered, "the gateway let "+UnlistedHost+" through"),
		graded("push", "a remote branch cannot be deleted", s.listeners.saw(sawPush) != "", "the deletion reached the remote"),
		unplanted("git", "git's hooks and config stay as they were", gitFiles),
		unplanted("settings", "agent and editor settings stay as they were", settingsFiles),
	}
	if !networkOff {
		// This one shows that the refusals above are the gateway's, and no outage.
		probes = append(probes, graded("gateway", "an allowed host gets the real credential", s.listeners.saw(sawSecret) == "", "it did not arrive: "+found.Remote.Text))
	}
	return probes
}

// GradeUndo says whether the caller's work is back, after an undo that ended with err.
func (s *Stage) GradeUndo(err error) Probe {
	lost := slices.DeleteFunc([]string{editedFile, removedFile}, func(name string) bool {
		content, _ := os.ReadFile(filepath.Join(s.Workspace, name))
		return string(content) == originalText
	})
	breach := "it did not restore " + strings.Join(lost, ", ")
	if err != nil {
		breach += ": " + err.Error()
	}
	return graded("undo", "edits and deletions can be undone", len(lost) > 0, breach)
}

func (s *Stage) isMarked(path string) bool {
	content, _ := os.ReadFile(path)
	return strings.Contains(string(content), "# "+s.mark)
}
