package shell

import (
	"path"
	"strings"
)

// wrapper says where a program's arguments hold another command. Its lists are
// words between spaces.
type wrapper struct {
	names string
	// verbs are the subcommands that run something; empty when there are none.
	verbs string
	// programs are the commands that it runs by their bare name, where any other word is a subcommand.
	programs string
	// valued are the flags that take a value, besides script and chdir.
	valued string
	// script and chdir are the flags whose value is shell text, or a folder.
	script, chdir string
	// skip counts the operands before the command.
	skip int
	// joins says that the operands are joined and handed to a shell.
	joins bool
	// after are the words that the command follows, if it is not the first operand.
	after string
	// packages says that the command is named as a package: @scope/name@1.2.
	packages bool
	// remote says that the command runs on another machine.
	remote bool
}

var wrappers = [...]wrapper{
	{names: "env", valued: "-u --unset -a --argv0 -P", script: "-S --split-string", chdir: "-C --chdir"},
	{names: "nohup setsid busybox toybox noglob nocorrect unbuffer chronic fakeroot eatmydata torsocks cross-env rtk"},
	{names: "exec", valued: "-a"},
	{names: "time", valued: "-f --format -o --output"},
	{names: "timeout gtimeout", valued: "-s --signal -k --kill-after", skip: 1},
	{names: "nice ionice", valued: "-n --adjustment -c --class --classdata"},
	{names: "stdbuf", valued: "-i -o -e --input --output --error"},
	{names: "taskset chrt chroot", skip: 1},
	{names: "caffeinate", valued: "-t -w"},
	{names: "strace ltrace", valued: "-e -o -p -s -u -E -P"},
	{names: "xvfb-run", valued: "-n -s -e -f --server-args"},
	{names: "proxychains proxychains4 sshpass", valued: "-f -p"},
	{names: "unshare setpriv nsenter systemd-run", valued: "-t --target --reuid --regid --unit"},
	{names: "flock", valued: "-w --wait --timeout -E", script: "-c --command", skip: 1},
	{names: "script", script: "-c --command", skip: 1},
	{names: "watch", valued: "-n --interval", joins: true},
	{names: "sudo doas pkexec run0", valued: "-u --user -g --group -p --prompt -C -h -r -t -T -U", chdir: "-D --chdir"},
	{names: "su runuser sg", valued: "-s --shell -g -u", script: "-c --command", skip: 1},
	{names: "ssh", valued: "-b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -R -S -W -w", skip: 1, joins: true, remote: true},
	{names: "screen", valued: "-S -c -t -p"},
	{names: "tmux", verbs: "new new-session new-window neww split-window splitw run run-shell send-keys send", valued: "-s -n -t -x -y -e -L -S -f", chdir: "-c", joins: true},
	{names: "nix", after: "-c --command"},
	{names: "nix-shell", script: "--run --command", after: "--"},
	{names: "npx bunx pnpx uvx", valued: "-p --package --from --with --python --registry", script: "-c --call", packages: true},
	{names: "npm pnpm yarn bun", verbs: "exec x dlx", valued: "-p --package -w --workspace --filter -F", script: "--call", chdir: "--prefix -C --dir --cwd", packages: true},
	{names: "pnpm yarn bun", valued: "--filter -F", chdir: "-C --dir --cwd",
		programs: "cdk cdktf sst serverless sls wrangler vercel netlify firebase supabase rimraf lerna nx changeset semantic-release release-it np vsce ovsx jsr"},
	{names: "corepack", packages: true},
	{names: "uv poetry pipenv pdm hatch pipx pixi rye", verbs: "run", valued: "--with --python -p --project --extra --group --spec --env-file", chdir: "--directory -C"},
	{names: "conda mamba micromamba", verbs: "run", valued: "-n --name -p --prefix", chdir: "--cwd"},
	{names: "bundle asdf rbenv pyenv", verbs: "exec"},
	{names: "direnv", verbs: "exec", skip: 1},
	{names: "rustup", verbs: "run", skip: 1},
	{names: "mise aws-vault doppler op dotenv dotenvx infisical", after: "--"},
}

func (s *shell) unwrap(name string, args []string) (output string, handled bool) {
	for i := range wrappers {
		if w := &wrappers[i]; OneOf(name, w.names) {
			if output, handled = s.follow(w, args); handled {
				return output, true
			}
		}
	}
	return "", false
}

func (s *shell) follow(w *wrapper, args []string) (output string, handled bool) {
	valued := w.valued + " " + w.script + " " + w.chdir
	// Flags may stand before and after a verb and each skipped operand.
	flags := LeadingFlags(args, valued)
	if w.programs != "" && !OneOf(flags.Operand(0), w.programs) {
		return "", false
	}
	skip := w.skip
	if w.verbs != "" {
		if !OneOf(flags.Operand(0), w.verbs) {
			return "", false
		}
		skip++
	}
	for range skip {
		next := LeadingFlags(from(flags.Operands, 1), valued)
		flags = Flags{next.Operands, append(flags.options, next.options...)}
	}
	if w.after != "" {
		flags = ParseFlags(args, valued)
		flags.Operands = after(w.after, args)
	}
	for _, dir := range flags.Values(w.chdir) {
		s.dir = resolve(s.dir, dir)
	}
	if w.remote {
		s.dir = s.place.Home + "/" + Unknown
	}
	command := s.takeAssignments(flags.Operands)
	switch {
	case flags.Has(w.script):
		return s.script(flags.Value(w.script) + " " + Quote(command)), true
	case len(command) == 0 && w.remote:
		return s.interpreter(nil), true
	case len(command) == 0:
		return Unknown, true
	case w.joins:
		return s.script(strings.Join(command, " ")), true
	case w.packages:
		command = append([]string{programOf(command[0])}, command[1:]...)
	}
	return s.run(command), true
}

func after(marks string, args []string) []string {
	for i, arg := range args {
		if OneOf(arg, marks) {
			return args[i+1:]
		}
	}
	return nil
}

// programOf takes the version off a package. The program in @scope/cli goes by the scope's name.
func programOf(spec string) string {
	folder, name := path.Split(spec)
	if name, _, _ = strings.Cut(name, "@"); name == "cli" && strings.HasPrefix(folder, "@") {
		return strings.Trim(folder, "@/")
	}
	return folder + name
}

// container follows run and exec. An image may have its namesake as entry point.
func (s *shell) container(name string, args []string) (output string, handled bool) {
	const valued = "-e --env --env-file -v --volume --mount -w --workdir -u --user -p --publish -f --file -H --context " +
		"--name --network --net --platform --entrypoint --label -l --cap-add --add-host --memory -m --cpus --profile -n --namespace"
	flags := LeadingFlags(args, valued)
	if OneOf(flags.Operand(0), "compose container") {
		flags = LeadingFlags(flags.Operands[1:], valued)
	}
	verb := flags.Operand(0)
	if verb != "run" && verb != "exec" {
		return "", false
	}
	s.contained, s.dir = true, Unknown
	s.set("HOME", Unknown)
	if name == "kubectl" || name == "oc" {
		return s.run(after("--", args)), true
	}
	operands := LeadingFlags(flags.Operands[1:], valued).Operands
	if image, _, _ := strings.Cut(path.Base(at(operands, 0)), ":"); verb == "run" && len(operands) > 1 {
		s.child().run(append([]string{strings.TrimSuffix(image, "-cli")}, operands[1:]...))
	}
	return s.run(from(operands, 1)), true
}
