package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"agentbox/launcher/gateway"
	"agentbox/launcher/record"
)

// maxClosing bounds each kind of closing line.
const maxClosing = 4

// Closing is the few lines that end a run, not yet made safe to print. An
// attended run that did nothing of note has none.
func (r *Report) Closing() []string {
	refused := slices.DeleteFunc(slices.Clone(r.Network.Pushes), func(p gateway.Push) bool { return p.Refusal == "" })
	lines := slices.Concat(
		r.Files.Lines(),
		r.Git.Lines(r.Workspace),
		r.PushLines(),
		few(gateway.Summary{Blocked: first(r.Network.Blocked)}.Lines(), len(r.Network.Blocked), "blocked hosts"),
		few(gateway.Summary{Pushes: first(refused)}.Lines(), len(refused), "refused pushes"),
		r.guardLine(),
		r.faults(),
	)
	started := r.Outcome != record.Refused
	if len(lines) == 0 && started && r.Settled && r.Policy.Unattended && r.Policy.boxed() {
		lines = append(lines, "no file changed, and nothing was blocked")
	}
	var commands []string
	for _, step := range r.Next {
		commands = append(commands, step.Command)
	}
	if r.Findings != (Findings{}) || r.Policy.Unattended && len(commands) > 0 {
		commands = append(commands, "agentbox report "+r.Run)
	}
	if len(commands) == 0 {
		return lines
	}
	next := "next: " + commands[0]
	for i, command := range commands[1:] {
		commands[i+1] = strings.Fields(command)[1]
	}
	if len(commands) > 1 {
		next += " (also: " + strings.Join(commands[1:], ", ") + ")"
	}
	return append(lines, next)
}

func (r *Report) faults() []string {
	faults := slices.Concat(r.Network.Faults, r.Unreadable)
	if skew := time.Duration(r.ClockSkew) * time.Second; skew != 0 {
		way := when(skew > 0, "ahead of") + when(skew < 0, "behind")
		faults = append(faults, fmt.Sprintf("the box's clock was %s %s this machine's, which can fail TLS and misdate commits; set the clock of the engine's machine", skew.Abs(), way))
	}
	return faults
}

// PushLines name the pushes that left the machine. The remote may still have turned one down.
func (r *Report) PushLines() []string {
	var lines []string
	for _, push := range r.Network.Pushes {
		line := fmt.Sprintf("the run sent a push of %s to %s, which undo does not take back", strings.TrimPrefix(push.Ref, "refs/heads/"), push.Host)
		if push.Refusal == "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return few(first(lines), len(lines), "pushed branches")
}

func first[T any](all []T) []T { return all[:min(len(all), maxClosing)] }

func few(lines []string, of int, what string) []string {
	if of > len(lines) {
		lines = append(lines, fmt.Sprintf("and %d more %s", of-len(lines), what))
	}
	return lines
}

func (r *Report) guardLine() []string {
	denials := r.denials()
	if len(denials) == 0 {
		return nil
	}
	line := "the guard denied: " + clip(denials[0].Subject, 60)
	if r.Guard.Denied > 1 {
		line += fmt.Sprintf(" (and %d more)", r.Guard.Denied-1)
	}
	return []string{line}
}
