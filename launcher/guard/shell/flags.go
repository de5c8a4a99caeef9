package shell

import (
	"slices"
	"strings"
)

// Flags is an argument list split the way getopt splits it.
type Flags struct {
	Operands []string

	options []option
}

type option struct{ name, value string }

// ParseFlags reads flags wherever they stand. valued names, between spaces,
// the flags that take a value: "-C --git-dir".
func ParseFlags(args []string, valued string) Flags { return parseFlags(args, valued, false) }

// LeadingFlags is ParseFlags for a program whose flags end at the first operand.
func LeadingFlags(args []string, valued string) Flags { return parseFlags(args, valued, true) }

func parseFlags(args []string, valued string, leading bool) Flags {
	var flags Flags
	for len(args) > 0 {
		arg := args[0]
		isFlag := len(arg) > 1 && arg[0] == '-'
		switch {
		case arg == "--":
			flags.Operands = append(flags.Operands, args[1:]...)
			return flags
		case !isFlag && leading:
			flags.Operands = args
			return flags
		case !isFlag:
			flags.Operands = append(flags.Operands, arg)
		case flags.add(arg, valued) && len(args) > 1:
			args = args[1:]
			flags.options[len(flags.options)-1].value = args[0]
		}
		args = args[1:]
	}
	return flags
}

// add records one flag or cluster, and reports whether the next word is its value.
func (f *Flags) add(arg, valued string) bool {
	if name, value, joined := strings.Cut(arg, "="); arg[1] == '-' || OneOf(arg, valued) {
		f.options = append(f.options, option{name, value})
		return !joined && OneOf(name, valued)
	}
	for i := 1; i < len(arg); i++ {
		name := "-" + arg[i:i+1]
		if OneOf(name, valued) {
			f.options = append(f.options, option{name, strings.TrimPrefix(arg[i+1:], "=")})
			return i == len(arg)-1
		}
		f.options = append(f.options, option{name: name})
	}
	return false
}

// Has reports whether one of the named flags is given, other than as --flag=false.
func (f Flags) Has(names string) bool {
	return slices.ContainsFunc(f.Values(names), func(value string) bool { return value != "false" })
}

// Abbreviates reports whether a long flag is given by at least its first n bytes.
func (f Flags) Abbreviates(name string, n int) bool {
	return slices.ContainsFunc(f.options, func(o option) bool { return len(o.name) >= n && strings.HasPrefix(name, o.name) })
}

// Values lists the values of the named flags, in order.
func (f Flags) Values(names string) []string {
	var values []string
	for _, o := range f.options {
		if OneOf(o.name, names) {
			values = append(values, o.value)
		}
	}
	return values
}

// Value is the last value of the named flags, or "".
func (f Flags) Value(names string) string {
	values := f.Values(names)
	return at(values, len(values)-1)
}

// Operand is the operand at index i, or "".
func (f Flags) Operand(i int) string { return at(f.Operands, i) }

// OneOf reports whether word is in a list of words between spaces. Such lists
// are constants, so they cost nothing when the program starts.
func OneOf(word, list string) bool {
	for item := range strings.FieldsSeq(list) {
		if item == word {
			return true
		}
	}
	return false
}

func at(words []string, i int) string {
	if i < 0 || i >= len(words) {
		return ""
	}
	return words[i]
}

func from(words []string, i int) []string { return words[min(i, len(words)):] }
