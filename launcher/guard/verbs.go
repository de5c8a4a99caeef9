package guard

import (
	_ "embed"
	"slices"
	"strings"

	"agentbox/launcher/guard/shell"
	"agentbox/profiles/rule"
)

//go:embed verbs.txt
var verbs string

// hasFinalVerb looks the command up in verbs.txt, which explains its own format.
func hasFinalVerb(c shell.Command) *finding {
	var section finding
	for line := range strings.Lines(verbs) {
		programs, pattern, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch {
		case programs == "#" || programs == "":
		case programs == "==":
			section.kind, section.effect, _ = strings.Cut(pattern, ": ")
		case matchesAny(programs, c.Name()) && !isRehearsal(c) && matchesVerbs(strings.Fields(pattern), c.Args[1:]):
			return &section
		}
	}
	return nil
}

// isRehearsal reports whether a command is a dry run, or is aimed at a stand-in on this machine.
func isRehearsal(c shell.Command) bool {
	const dry = "--dry-run --dryrun --dry --dry-run=true --dry-run=client --dry-run=server --preview-only --what-if -h help --generate-cli-skeleton --local"
	return slices.ContainsFunc(c.Args, func(arg string) bool { return shell.OneOf(arg, dry) }) ||
		slices.ContainsFunc(slices.Concat(c.Args, c.Env), isLocal) && !mentionsProduction(c) ||
		matchesAny("kind-*|k3d-*|minikube|docker-desktop|orbstack|colima", flagsOf(c, "--context --kube-context").Value("--context --kube-context"))
}

// isLocal reports whether a word, or the value in NAME=VALUE, is an address on this machine.
func isLocal(word string) bool {
	host := word[strings.LastIndexAny(word, "=@")+1:]
	if _, rest, isURL := strings.Cut(host, "://"); isURL {
		host = rest
	}
	host = host[:strings.IndexAny(host+"/", ":/")]
	return shell.OneOf(host, "localhost 127.0.0.1") && !strings.Contains(strings.ToLower(word), "proxy")
}

func mentionsProduction(c shell.Command) bool {
	return slices.ContainsFunc(wordsOf(c.String()), func(word string) bool { return shell.OneOf(word, "prod production") })
}

func matchesVerbs(pattern, args []string) bool {
	var words []string
	for _, word := range pattern {
		unless, negated := strings.CutPrefix(word, "!")
		if !negated && word[0] != '-' {
			words = append(words, word)
		} else if negated == slices.ContainsFunc(args, func(arg string) bool { return matchesAny(unless, arg) }) {
			return false
		}
	}
	// These flags take a value in every program that has them. Any other may or may not.
	const valued = "--filter -F --workspace --scope --prefix --name --query --profile --region --output --endpoint-url --project -pl --tests -x --exclude-task"
	var flag string
	for _, arg := range args {
		switch {
		case len(words) == 0:
		case strings.HasPrefix(arg, "-") || strings.HasPrefix(arg, "+") && words[0] != "...":
			flag = arg
			continue
		case shell.OneOf(flag, valued):
		case words[0] == "...":
			if matchesAny(words[1], arg) {
				words = words[2:]
			}
		case matchesAny(words[0], arg):
			words = words[1:]
		case !strings.HasPrefix(flag, "-") || strings.Contains(flag, "="):
			return false
		}
		flag = ""
	}
	return len(words) == 0
}

func matchesAny(choices, word string) bool {
	for choice := range strings.SplitSeq(choices, "|") {
		if rule.Glob(choice, word) {
			return true
		}
	}
	return false
}
