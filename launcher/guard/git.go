package guard

import (
	"slices"
	"strings"

	"agentbox/launcher/guard/shell"
)

func rewritesHistory(c shell.Command) *finding {
	var global shell.Flags
	switch name := strings.ReplaceAll(c.Name(), "_", "-"); {
	case name == "git" || name == "hub":
		global = shell.LeadingFlags(c.Args[1:], shell.GitValued)
	case strings.HasPrefix(name, "git-"):
		global.Operands = append([]string{strings.TrimPrefix(name, "git-")}, c.Args[1:]...)
	case name == "bfg" || name == "java" && strings.Contains(flagsOf(c, "-jar").Value("-jar"), "bfg"):
		return &finding{history, "rewrites every commit"}
	}
	if len(global.Operands) == 0 {
		return nil
	}
	flags := shell.ParseFlags(global.Operands[1:], "-o --push-option --repo --receive-pack --exec --expire --expire-unreachable")
	switch verb := global.Operand(0); {
	case flags.Has("-h -n --dry-run --analyze --version"):
	case verb == "push" || verb == "send-pack":
		return forcesPush(flags, global.Values("-c"))
	case verb == "reset" && flags.Abbreviates("--hard", len("--ha")):
		return &finding{history, "discards uncommitted work"}
	case verb == "filter-branch" || verb == "filter-repo" || verb == "lfs" && flags.Operand(0) == "migrate" && flags.Operand(1) != "info" && !flags.Has("--no-rewrite"):
		return &finding{history, "rewrites every commit"}
	case verb == "reflog" && flags.Operand(0) == "expire" && slices.ContainsFunc(flags.Values("--expire --expire-unreachable"), isNow):
		return &finding{history, "forgets the way back to earlier commits"}
	}
	return nil
}

func isNow(time string) bool { return shell.OneOf(time, "now all 0") }

func forcesPush(flags shell.Flags, settings []string) *finding {
	refspecs := flags.Operands
	mirrors := flags.Abbreviates("--mirror", len("--m"))
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		mirrors = mirrors || strings.HasSuffix(key, ".mirror") && value != "false"
		if strings.HasSuffix(key, ".push") {
			refspecs = append(refspecs, value)
		}
	}
	starts := func(mark string) bool {
		return slices.ContainsFunc(refspecs, func(refspec string) bool { return len(refspec) > 1 && strings.HasPrefix(refspec, mark) })
	}
	switch {
	case mirrors || flags.Has("-f --force") || flags.Abbreviates("--force-with-lease", len("--force-w")) || starts("+"):
		return &finding{history, "overwrites history on the remote"}
	case flags.Has("-d") || flags.Abbreviates("--delete", len("--de")) || flags.Abbreviates("--prune", len("--pru")) || starts(":"):
		return &finding{history, "deletes from the remote"}
	}
	return nil
}
