package rule

import (
	"path"
	"slices"
	"strings"
)

// splitCommand reads a Bash specifier into words, without their quotes. A rule
// meets one simple command at a time, after expansion, so shell syntax in it
// would never be seen.
func splitCommand(specifier string) ([]string, error) {
	var words []string
	var word strings.Builder
	var quote rune
	escaped := false
	for _, r := range strings.NewReplacer("${HOME}", "~", "$HOME", "~").Replace(specifier) + " " {
		switch {
		case escaped:
			word.WriteRune(r)
			escaped = false
		case r == '\\' && quote == 0:
			escaped = true
		case r == quote:
			quote = 0
		case quote != '\'' && (r == '$' || r == '`'):
			return nil, never("variables are expanded before rules apply", "put * in the variable's place")
		case quote != 0:
			word.WriteRune(r)
		case r == '\'' || r == '"':
			quote = r
		case strings.ContainsRune("|&;<>()\n", r):
			return nil, never("each command of a chain, pipe or redirection is matched alone", "write one rule for each command, or an Edit rule for a file; quote the character if it is part of an argument")
		case r != ' ' && r != '\t':
			word.WriteRune(r)
		case word.Len() > 0:
			words = append(words, word.String())
			word.Reset()
		}
	}
	switch {
	case quote != 0 || word.Len() > 0 || len(words) == 0:
		return nil, never("a quote is open or empty", "close it, or write \\ before it")
	case strings.ContainsAny(strings.TrimSuffix(words[0], ":*"), ":=") || words[0] == ":*" || len(words) > 1 && strings.HasSuffix(words[0], ":*"):
		return nil, never("it does not start with a program's name", "write it as Bash(git push *); :* belongs only at the end")
	case strings.HasPrefix(words[0], "^") || slices.Contains(words, ":*"):
		return nil, never("only * is special, and :* directly after a prefix", "write it as Bash(git push *) or Bash(git push:*)")
	}
	return words, nil
}

// MatchesCommand reports whether a Bash rule covers one simple command. A broad
// match also sees past the program's folder, flags before a subcommand, and the
// order of flags.
func (r Rule) MatchesCommand(args []string, home string, broad bool) bool {
	words := slices.Clone(r.words)
	for i, word := range words {
		if word == "~" || strings.HasPrefix(word, "~/") || strings.HasPrefix(word, "~*") || word == "~:*" {
			words[i] = home + word[1:]
		}
	}
	patterns := [][]string{words}
	last := len(words) - 1
	if prefix, ok := strings.CutSuffix(words[last], ":*"); ok {
		patterns = append(patterns, slices.Concat(words[:last], []string{prefix, "*"}))
	}
	return len(args) > 0 && slices.ContainsFunc(patterns, func(pattern []string) bool {
		return matchesInOrder(pattern, args) || broad && matchesBroadly(pattern, args)
	})
}

// matchesInOrder lets a final " *" match nothing too, so `ls *` covers `ls` but not `lsof`.
func matchesInOrder(words, args []string) bool {
	pattern, text := strings.Join(words, " "), strings.Join(args, " ")
	return Glob(pattern, text) || Glob(strings.TrimSuffix(pattern, " *"), text)
}

func matchesBroadly(words, args []string) bool {
	words = append([]string{path.Base(words[0])}, words[1:]...)
	args = append([]string{path.Base(args[0])}, args[1:]...)
	wantFlags, want := splitFlags(words)
	last := words[len(words)-1]
	open := strings.HasSuffix(last, "*")
	if open && isFlag(last) {
		want = append(want, "*")
	}
	for range maxLeadingFlags {
		flags, operands := splitFlags(args)
		hasFlags := !slices.ContainsFunc(wantFlags, func(wanted string) bool {
			return !slices.ContainsFunc(flags, func(flag string) bool { return Glob(wanted, flag) })
		})
		if matchesInOrder(words, args) || hasFlags && (open || len(flags) == len(wantFlags)) && matchesInOrder(want, operands) {
			return true
		}
		// Try again without the first flag that may have a value, as in git -C dir.
		value := 1 + slices.IndexFunc(args[1:], func(arg string) bool { return !isFlag(arg) })
		if value < 2 || value == len(args)-1 || strings.Contains(args[value-1], "=") {
			break
		}
		args = slices.Delete(args, value-1, value+1)
	}
	return false
}

const maxLeadingFlags = 16

func isFlag(word string) bool { return len(word) > 1 && word[0] == '-' }

// splitFlags takes -rf apart. A longer word, such as find's -name, is one flag.
func splitFlags(words []string) (flags, operands []string) {
	for _, word := range words {
		letters := strings.TrimSuffix(word, "*")
		switch {
		case !isFlag(word):
			operands = append(operands, word)
		case word[1] == '-' || len(letters) > len("-rfv") || len(letters) <= len("-r"):
			flags = append(flags, word)
		default:
			for _, letter := range letters[1:] {
				flags = append(flags, "-"+string(letter))
			}
		}
	}
	return flags, operands
}
