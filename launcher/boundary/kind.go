package boundary

import (
	"path"
	"slices"
	"strings"

	"agentbox/launcher/plan"
)

// Kind names a place where a process can run.
type Kind string

// The kinds that are a boundary unless they are weakened.
const (
	Agentbox        Kind = "agentbox"
	Docker          Kind = "docker"
	Podman          Kind = "podman"
	Kubernetes      Kind = "kubernetes"
	GVisor          Kind = "gvisor"
	Bubblewrap      Kind = "bubblewrap"
	Container       Kind = "container"
	CIMachine       Kind = "ci-vm"
	DeclaredMachine Kind = "declared-vm"
)

// The kinds that are never a boundary.
const (
	Host      Kind = "host"
	WSL       Kind = "wsl"
	Toolbx    Kind = "toolbx"
	Distrobox Kind = "distrobox"
	Chroot    Kind = "chroot"
)

const (
	toolbxMarker    = "/run/.toolboxenv"
	distroboxMarker = "/usr/bin/distrobox-export"
	ciWorker        = "Runner.Worker"
)

func (k Kind) reason() string {
	switch k {
	case Host:
		return "this is a bare host or an everyday virtual machine: the agent would have all your files and logins"
	case WSL:
		return "WSL shares your Windows drives and can start Windows programs"
	case Toolbx, Distrobox:
		return string(k) + " shares your home directory and your session with the host by design"
	case Chroot:
		return "a chroot changes only the view of files"
	default:
		return ""
	}
}

// isCIService recognises the services that start jobs on GitHub's hosted
// runners. A self-hosted runner, which outlives its job, has another.
func isCIService(service string) bool {
	return service == "hosted-compute-agent.service" || service == "runner-provisioner.service"
}

func kindOf(f Facts) Kind {
	root, mounted := f.rootMount()
	onHostRoot := mounted && !root.isOwnRoot() && root.Writable
	switch machine := f.Machine; {
	case f.OS != "linux":
		return Host
	case !mounted:
		return Chroot
	case !onHostRoot && !f.shares("pid"):
		return containerKind(f) // The inner boundary is the one that counts.
	case onHostRoot && strings.Contains(strings.ToLower(f.Kernel), "microsoft"):
		return WSL
	case machine.Virtual && isCIService(machine.Service) && slices.Contains(machine.Ancestors, ciWorker):
		return CIMachine
	case machine.Virtual && machine.Declared:
		return DeclaredMachine
	case onHostRoot && f.Init != "bwrap":
		return Host
	}
	return containerKind(f)
}

// containerKind goes by the mounts that each engine makes. Which kind it finds
// never turns a verdict.
func containerKind(f Facts) Kind {
	has := func(test func(Mount) bool) bool { return slices.ContainsFunc(f.Mounts, test) }
	sharesHost := has(func(m Mount) bool { return m.Point == "/run/host" && m.HasSystem })
	root, _ := f.rootMount()
	switch {
	case sharesHost && slices.Contains(f.Markers, distroboxMarker):
		return Distrobox
	case sharesHost && slices.Contains(f.Markers, toolbxMarker):
		return Toolbx
	case f.Init == "agentbox" && slices.Contains(f.Markers, plan.OwnDir):
		return Agentbox
	case f.OnGVisor():
		return GVisor
	case has(func(m Mount) bool { return strings.Contains(m.Root, "/pods/") && path.Base(m.Root) == "etc-hosts" }):
		return Kubernetes
	case f.Init == "bwrap" || root.Root == "/newroot" || f.seesHostReadOnly():
		return Bubblewrap
	case has(func(m Mount) bool { return m.Point == "/run/.containerenv" }):
		return Podman
	case has(func(m Mount) bool { return m.Point == "/etc/hostname" && strings.Contains(m.Root, "/containers/") }):
		return Docker
	case f.shares("pid") && f.shares("user") && root.Root == "/":
		return Host // It boots from an overlay, as a live CD does.
	case f.shares("pid") && root.Root != "/":
		return Chroot
	}
	return Container
}
