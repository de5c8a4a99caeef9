package shell

import (
	"cmp"
	"encoding/base64"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
)

// output is what a command would print, as far as its arguments tell.
func (s *shell) output(name string, args []string) string {
	flags := ParseFlags(args, "")
	switch name {
	case "echo":
		return echo(args)
	case "printf":
		return s.printf(args)
	case "true", "false", ":", "test", "[", "sleep", "exit":
		return ""
	case "pwd":
		return s.dir + "\n"
	case "whoami":
		return s.value("USER") + "\n"
	case "which", "command", "type":
		return flags.Operand(0) + "\n"
	case "realpath", "readlink":
		return resolve(s.dir, flags.Operand(0)) + "\n"
	case "dirname":
		if dir := flags.Operand(0); Known(dir) {
			return path.Dir(path.Clean(dir)) + "\n"
		}
	case "basename":
		if len(args) == 1 && Known(args[0]) {
			return path.Base(args[0]) + "\n"
		}
	case "ls":
		return s.list(flags)
	case "printenv":
		return s.value(flags.Operand(0)) + "\n"
	case "gh", "glab":
		if flags.Operand(0) == "api" {
			return Downloaded
		}
	case "kubectl", "oc":
		if flags := ParseFlags(args, "-o --output -n --namespace --context"); flags.Operand(0) == "get" && flags.Value("-o --output") == "name" {
			return flags.Operand(1) + "/" + Unknown + "\n"
		}
	case "grep", "sort", "head", "tail":
		// Some of a list of unknown names is such a list still, and all but some is as good as all.
		if strings.HasSuffix(s.stdin, "/"+Unknown+"\n") || s.stdin == "*\n" && (name == "sort" || flags.Has("-v")) {
			return s.stdin
		}
	case "cat":
		return s.concatenate(flags.Operands)
	case "tee":
		for _, file := range flags.Operands {
			s.store(resolve(s.dir, file), s.stdin)
		}
		return s.stdin
	case "base64":
		if text, err := base64.StdEncoding.DecodeString(strings.TrimSpace(s.stdin)); err == nil && flags.Has("-d -D --decode") {
			return string(text)
		}
	case "curl", "wget", "wget2", "fetch", "http", "https", "xh", "lynx", "nc", "ncat", "netcat", "aria2c", "irm", "iwr":
		return Downloaded
	}
	const filters = "base64 gunzip gzip zcat bunzip2 bzcat xz xzcat zstd tar sed awk tr grep head tail cut sort rev jq dos2unix envsubst iconv openssl gpg pv"
	if strings.Contains(s.stdin, Downloaded) && OneOf(name, filters) {
		return Downloaded
	}
	return Unknown
}

func (s *shell) list(flags Flags) string {
	switch dir := resolve(s.dir, cmp.Or(flags.Operand(0), ".")); {
	case flags.Has("-d"):
		return strings.Join(flags.Operands, "\n") + "\n"
	case dir == s.dir || dir == s.place.Home || dir == "/":
		return "*\n"
	}
	return Unknown
}

func echo(args []string) string {
	escapes := false
	for ; OneOf(at(args, 0), "-n -e -E -ne -en"); args = args[1:] {
		escapes = escapes || strings.Contains(args[0], "e")
	}
	text := strings.Join(args, " ")
	if escapes {
		text, _, _ = expand.Format(nil, text, nil)
	}
	return text + "\n"
}

func (s *shell) printf(args []string) string {
	if at(args, 0) == "--" {
		args = args[1:]
	}
	if at(args, 0) == "-v" {
		s.set(at(args, 1), Unknown)
		return ""
	}
	var output strings.Builder
	for values := slices.Concat(from(args, 1)); ; {
		text, used, err := expand.Format(nil, at(args, 0), values)
		if err != nil || !s.spend(len(text)) {
			return Unknown
		}
		output.WriteString(text)
		if values = from(values, used); used == 0 || len(values) == 0 {
			return output.String()
		}
	}
}

func (s *shell) concatenate(files []string) string {
	if len(files) == 0 {
		return s.stdin
	}
	var output strings.Builder
	for _, file := range files {
		if text := s.read(file); s.spend(len(text)) {
			output.WriteString(text)
		}
	}
	return output.String()
}
