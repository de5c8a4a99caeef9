package agents

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"agentbox/launcher/message"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

const defaultInstruction = `You are working unattended in a sandbox, and nobody will answer a question.
Decide whatever can be undone by yourself, and list those decisions in your last message.
Stop and report only before a step that cannot be undone.
{box}`

// instruction is what an unattended agent is told, or "".
func instruction(profile *profiles.Profile, p *plan.Plan) string {
	if profile.Instruction == "none" {
		return ""
	}
	return strings.ReplaceAll(cmp.Or(profile.Instruction, defaultInstruction), "{box}", allowances(profile, p))
}

func allowances(profile *profiles.Profile, p *plan.Plan) string {
	writable := slices.Concat(profile.AllWritableRoots(), []string{"your home", "/tmp"})
	if !profile.ReadOnlyWorkspace {
		writable = slices.Insert(writable, 0, p.Workspace)
	}
	var hosts []string
	for _, route := range profile.Network.Allow {
		if host := route.Host.String(); !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	if profile.Network.Remotes {
		hosts = append(hosts, "the project's git remotes")
	}
	if profile.Network.Off {
		hosts = nil
	}
	return fmt.Sprintf(`This sandbox allows:
- writing to: %s
- reaching, besides your model (registries for downloads only): %s
- pushing these git branches, never with force: %s
%sYou are not root. A refusal here is policy: report it, and do not look for a way around it.`,
		listed(writable), listed(hosts), listed(profile.Git.Push), describeFiles(profile, p))
}

// maxListedPaths keeps a project with many hidden files from filling the agent's context.
const maxListedPaths = 20

// describeFiles quotes each name, which the project chose and could otherwise pass for an instruction.
func describeFiles(profile *profiles.Profile, p *plan.Plan) (text string) {
	var hidden []string
	for _, mount := range p.Mounts {
		if mount.Hides() && p.MountAt(path.Dir(mount.Target)).Kind == plan.Bind {
			name, _ := safefs.Below(mount.Target, p.Workspace)
			hidden = append(hidden, strconv.Quote(name))
		}
	}
	if len(hidden) > 0 {
		text = "These are hidden, and look empty here, so do not rely on them or fill them in: " + message.Few(hidden, maxListedPaths) + "\n"
	}
	if profile.ReadOnlyWorkspace {
		return text
	}
	held := "git hooks, agent and editor settings (.claude, .mcp.json, .vscode and the like), .envrc, .devcontainer"
	for _, pattern := range profile.Protect.Add[:min(len(profile.Protect.Add), maxListedPaths)] {
		held += ", " + strconv.Quote(pattern)
	}
	return text + "Changes to files that the user's machine runs by itself work here, but are held until the user has reviewed them, so name them in your last message: " + held + "\n"
}

func listed(items []string) string { return cmp.Or(strings.Join(items, ", "), "none") }
