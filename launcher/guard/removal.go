package guard

import (
	"path"
	"slices"
	"strings"

	"agentbox/launcher/guard/shell"
	"agentbox/profiles/rule"
)

// maxPath is the longest path that Linux takes.
const maxPath = 4096

func (p Policy) removes(c shell.Command) *finding {
	flags := flagsOf(c, "")
	targets := pathsOf(c, flags.Operands)
	switch c.Name() {
	case "rm", "grm", "srm", "shred", "unlink":
		if !flags.Has("-r -R") && !flags.Abbreviates("--recursive", len("--r")) {
			targets = slices.DeleteFunc(targets, func(target string) bool { return !strings.HasSuffix(target, "/**") })
		}
	case "rimraf", "del-cli":
	case "mv":
		if !slices.Contains(targets, "/dev/null") {
			return nil
		}
	case "rsync":
		// Mirroring into the workspace is a way to update it, as long as something, such as .git, is spared.
		if !flags.Has("--delete --del --delete-before --delete-after --delete-during") || flags.Has("-n --dry-run") || len(targets) < 2 ||
			targets[len(targets)-1] == p.Workspace && flags.Has("--exclude --exclude-from --filter -f -C") ||
			!strings.HasSuffix(flags.Operands[len(flags.Operands)-2], "/") {
			return nil
		}
		targets = targets[len(targets)-1:]
	default:
		return nil
	}
	for _, target := range targets {
		if what := p.vital(target); what != "" && (!c.Contained || target == "/" || target == "/*") {
			return &finding{removal, "removes " + what}
		}
	}
	return nil
}

// vital names what would be lost with a path, if that is irreplaceable. The
// path may be a glob, and all that is in a folder counts as the folder.
func (p Policy) vital(target string) string {
	if len(target) > maxPath {
		return ""
	}
	folder := target
	for folder != "/" && isEverything(path.Base(folder)) && path.IsAbs(folder) {
		folder = path.Dir(folder)
	}
	parent := path.Dir(folder)
	switch {
	case !path.IsAbs(folder) || !shell.Known(folder):
		return ""
	case folder == "/":
		return "the root directory"
	case holds(folder, p.Home) || holds(target, p.Home):
		return "the home directory"
	case holds(folder, p.Workspace) && !isPartial(target):
		return "the workspace"
	case folder == p.Workspace+"/.git" || target == p.Workspace+"/.*" || target == p.Workspace+"/.[!.]*":
		return "the workspace's git history"
	case parent == "/home" || parent == "/Users":
		return "a home directory"
	case parent == "/" && (folder != "/tmp" || target == folder):
		return "a top-level directory"
	}
	return ""
}

func isEverything(glob string) bool {
	return shell.OneOf(glob, "* ** .* .[!.]* .[^.]* .??* ..?* *.* ?* *(D) *(N) *(DN) *(ND)") || rule.Glob("!(*)", glob) && !strings.Contains(glob, "*")
}

// isPartial reports whether a glob leaves most of a project alone, as *.* and .* do.
func isPartial(target string) bool {
	return strings.HasPrefix(path.Base(target), ".") && strings.HasSuffix(target, "*") || strings.HasSuffix(target, "/*.*")
}

// holds reports whether pattern matches folder or a folder above it.
func holds(pattern, folder string) bool {
	for ; path.IsAbs(folder) && folder != "/"; folder = path.Dir(folder) {
		if matched, _ := path.Match(pattern, folder); matched || pattern == folder {
			return true
		}
	}
	return false
}
