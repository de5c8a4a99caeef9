package policy

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"agentbox/launcher/fspath"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/gitdir/gitconfig"
)

const (
	hooksReason     = "git runs these hooks"
	resumeReason    = "git runs it when the rebase or the picks go on"
	elsewhereReason = "it sends git to a repository elsewhere"
)

// hookNames lists the hooks of githooks(5).
func hookNames() []string {
	return strings.Fields(`applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg
		post-commit pre-rebase post-checkout post-merge pre-push post-rewrite pre-auto-gc post-index-change reference-transaction
		pre-receive update proc-receive post-receive post-update push-to-checkout sendemail-validate fsmonitor-watchman
		p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit`)
}

// isGitDirByName recognises the directories that git makes repositories of, before they have a HEAD. parts are folded.
func isGitDirByName(parts []string) bool {
	for i, part := range parts {
		if below := parts[i+1:]; strings.HasSuffix(part, ".git") && (len(below) == 0 || len(below) > 1 && (below[0] == "modules" || below[0] == "worktrees")) {
			return !slices.Contains(below, "refs") && !slices.Contains(below, "logs") && !slices.Contains(below, "objects")
		}
	}
	return false
}

// matchGitFile recognises the files through which the repository in gitDir runs commands.
func matchGitFile(name string, kind safefs.Kind, gitDir string) match {
	file := match{group: name, inGitDir: true}
	if gitDir != "." {
		name = name[len(gitDir)+1:]
	}
	first, _, nested := strings.Cut(name, "/")
	switch part := fold(first); {
	case part == "hooks" && (!nested || !strings.HasSuffix(name, ".sample")):
		file.reason, file.group = hooksReason, path.Join(gitDir, first)
	case kind == safefs.Directory:
	case kind == safefs.Link && (!nested || slices.Contains([]string{"objects", "refs", "modules", "worktrees", "rebase-merge", "sequencer"}, part)):
		file.reason = elsewhereReason
	case fold(name) == "objects/info/alternates": // A later run would be shown that repository's objects.
		file.reason, file.findRisks = elsewhereReason, findAlternatesRisks
	case fold(name) == "rebase-merge/git-rebase-todo":
		file.reason, file.findRisks = resumeReason, findTodoRisks
	case fold(name) == "rebase-merge/strategy" || fold(name) == "sequencer/opts":
		file.reason, file.findRisks = resumeReason, findStrategyRisks
	case nested:
	case part == "config" || part == "config.worktree":
		file.reason, file.findRisks = "git runs the commands that a repository's config names", findConfigRisks
	case part == "commondir":
		file.reason, file.findRisks = elsewhereReason, findCommonDirRisks
	}
	return file
}

// A riskFinder lists what in a file could make git run a command.
type riskFinder func(at location, content string) (risks []string)

// location is the directory of a reviewed file, relative to root.
type location struct {
	root, dir string
	modules   []safefs.Path
}

// resolve returns where target leads, or "" if that passes through a link.
func (l location) resolve(target string) string {
	whole := target
	if !path.IsAbs(target) {
		whole = l.root + "/" + l.dir + "/" + target
	}
	clean := path.Clean(whole)
	// Git would follow a link before it takes a later "..".
	unclean := strings.Contains("/"+strings.TrimLeft(target, "./")+"/", "/../")
	if resolved, err := filepath.EvalSymlinks(whole); err == nil && resolved != clean || unclean || strings.ContainsFunc(target, unicode.IsControl) {
		return ""
	}
	return clean
}

// findPointerRisks accepts a git directory inside that of a repository above the pointer. The box
// cannot make that a link later without removing the pointer, as it could with any other directory.
func findPointerRisks(at location, content string) []string {
	if target, ok := strings.CutPrefix(strings.TrimRight(content, "\r\n"), "gitdir: "); ok {
		target = at.resolve(target)
		top, rest, inGitDir := strings.Cut(target, "/.git/")
		isAbove := inGitDir && fspath.Within(top, at.root) && fspath.Within(path.Join(at.root, at.dir), top) && isGitDirByName(strings.Split(fold(".git/"+rest), "/"))
		if isAbove || slices.ContainsFunc(at.modules, func(dir safefs.Path) bool { return fspath.Within(target, string(dir)) }) {
			return nil
		}
	}
	return []string{content}
}

// findCommonDirRisks accepts only what git writes for a linked worktree.
func findCommonDirRisks(at location, content string) []string {
	if above := path.Dir(at.dir); content == "../..\n" && path.Base(above) == "worktrees" && isGitDirByName(strings.Split(fold(path.Dir(above)), "/")) {
		return nil
	}
	return []string{content}
}

func findAlternatesRisks(_ location, content string) []string { return strings.Fields(content) }

func findTodoRisks(_ location, content string) []string {
	return slices.DeleteFunc(strings.Split(content, "\n"), func(line string) bool {
		words := strings.Fields(line)
		return len(words) == 0 || words[0] != "exec" && words[0] != "x"
	})
}

// findStrategyRisks looks for a path, which git would run in place of one of its own programs.
func findStrategyRisks(_ location, content string) []string {
	return slices.DeleteFunc(strings.Split(content, "\n"), func(line string) bool { return !strings.Contains(line, "/") })
}

// findConfigRisks knows the settings that init, clone and push -u write. Any other is a risk.
func findConfigRisks(at location, content string) []string {
	config, err := gitconfig.Parse(content)
	if err != nil || strings.ContainsRune(content, 0) {
		return []string{content}
	}
	var risks []string
	for _, entry := range config {
		key := entry.Section + "." + entry.Name
		if entry.Subsection != "" {
			key = entry.Section + ".*." + entry.Name
		}
		harmless := slices.Contains(harmlessKeys(), key) || key == "core.worktree" && strings.Contains("/"+at.dir, "/.git/modules/") && fspath.Within(at.resolve(entry.Value), at.root) ||
			key == "extensions.refstorage" && !strings.Contains(entry.Value, "/")
		// A URL such as ext::command is run, and the next box may fetch from the remotes of a root.
		if !harmless || strings.Contains(entry.Value, "::") || at.dir == ".git" && entry.Name == "url" {
			risks = append(risks, entry.Key()+"="+entry.Value)
		}
	}
	return risks
}

func harmlessKeys() []string {
	return []string{
		"core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates", "core.ignorecase", "core.precomposeunicode",
		"core.symlinks", "core.autocrlf", "core.eol", "core.sparsecheckout", "core.sparsecheckoutcone",
		"extensions.objectformat", "extensions.worktreeconfig", "extensions.relativeworktrees",
		"index.sparse", "init.defaultbranch", "user.name", "user.email",
		"remote.*.url", "remote.*.pushurl", "remote.*.fetch", "remote.*.push", "remote.*.mirror", "remote.*.tagopt",
		"branch.*.remote", "branch.*.pushremote", "branch.*.merge", "branch.*.rebase", "branch.*.vscode-merge-base",
		"submodule.active", "submodule.*.active", "submodule.*.url", "lfs.repositoryformatversion",
		"commit.gpgsign", "tag.gpgsign", "pull.rebase", "pull.ff", "push.default", "push.autosetupremote", "gc.auto",
	}
}
