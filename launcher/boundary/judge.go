package boundary

import (
	"fmt"
	"slices"
	"strings"
)

// Verdict says whether a place is a boundary, and on what grounds.
type Verdict struct {
	Recognised bool `json:"recognised"`
	// Kind names the place, whether or not it is a boundary.
	Kind     Kind     `json:"kind"`
	Evidence []string `json:"evidence"`
	// Reasons say why it is no boundary. There are none when it is one.
	Reasons []string `json:"reasons"`
	Root    bool     `json:"root"`
	Egress  Egress   `json:"egress"`
}

// Egress is how the way out looks from the interfaces and routes. A firewall
// or a proxy does not show there.
type Egress string

// The ways that egress can look.
const (
	EgressNone    Egress = "none"
	EgressLocal   Egress = "local"
	EgressOpen    Egress = "open"
	EgressUnknown Egress = "unknown"
)

// Judge gives the verdict on f.
func Judge(f Facts) Verdict {
	v := Verdict{Kind: kindOf(f), Root: f.UID == 0, Egress: f.egress(), Evidence: []string{}, Reasons: []string{}}
	switch {
	case f.OS != "linux":
		v.Reasons = append(v.Reasons, "this is a "+f.OS+" host, with your files and logins in reach")
	case f.NoProc:
		v.Reasons = append(v.Reasons, "/proc is not mounted, as in a plain chroot, so no isolation can be measured")
	case v.Kind == CIMachine:
		v.Evidence = append(v.Evidence,
			"a virtual machine where root runs this job in "+f.Machine.Service+", as GitHub does on its single-use runners",
			"this process descends from "+ciWorker)
	case v.Kind == DeclaredMachine:
		v.Evidence = append(v.Evidence, "a virtual machine that root's managed policy declares to be a boundary")
	default:
		v.Evidence = append(v.Evidence, f.evidence()...)
		v.Reasons = append(v.Reasons, f.reasons(v.Kind)...)
	}
	v.Recognised = len(v.Reasons) == 0
	return v
}

func (f Facts) egress() Egress {
	switch {
	case f.OS != "linux" || f.NoProc:
		return EgressUnknown
	case len(f.Links) == 0:
		return EgressNone
	case f.DefaultRoute:
		return EgressOpen
	}
	return EgressLocal
}

func (f Facts) shares(namespace string) bool { return slices.Contains(f.Shared, namespace) }

// OnGVisor recognises that kernel by the build date that it always claims.
func (f Facts) OnGVisor() bool { return strings.HasSuffix(f.Kernel, "Sun Jan 10 15:06:54 PST 2016") }

func (f Facts) reasons(kind Kind) []string {
	var reasons []string
	if reason := kind.reason(); reason != "" {
		reasons = append(reasons, reason)
	}
	if kind == Host {
		return reasons
	}
	return slices.Concat(reasons, f.sharing("pid", "net"), f.privileges(), f.exposures(), f.sockets())
}

func (f Facts) sharing(namespaces ...string) []string {
	var reasons []string
	for _, name := range namespaces {
		if f.shares(name) {
			reasons = append(reasons, "it shares the host's "+namespaceTitle(name)+" namespace")
		}
	}
	return reasons
}

func namespaceTitle(name string) string {
	if name == "net" {
		return "network"
	}
	return strings.ToUpper(name)
}

// escapeCapabilities each give a way out of a container, or into its kernel.
var escapeCapabilities = [...]struct {
	bit  uint
	name string
}{{2, "CAP_DAC_READ_SEARCH"}, {16, "CAP_SYS_MODULE"}, {17, "CAP_SYS_RAWIO"}, {21, "CAP_SYS_ADMIN"}, {22, "CAP_SYS_BOOT"}, {39, "CAP_BPF"}}

func (f Facts) privileges() []string {
	if f.OnGVisor() {
		return nil // Capabilities and devices there belong to the sandbox's own kernel.
	}
	held := slices.Clone(f.KernelAccess)
	for _, capability := range escapeCapabilities {
		if f.Capabilities&(1<<capability.bit) != 0 {
			held = append(held, capability.name)
		}
	}
	for _, m := range f.Mounts {
		switch {
		case m.Type == "sysfs" && m.Root == "/" && m.Writable:
			held = append(held, "a writable "+m.Point)
		case m.Type == "devtmpfs" && m.Root == "/":
			held = append(held, "the host's devices at "+m.Point)
		}
	}
	if len(held) == 0 {
		return nil
	}
	return []string{"it is privileged: it has " + strings.Join(held, ", ")}
}

func (f Facts) sockets() []string {
	if f.NoUnixSockets {
		return nil
	}
	var reasons []string
	for _, path := range f.EngineSockets {
		reasons = append(reasons, "it holds a container engine's socket at "+path)
	}
	for _, path := range f.ForeignSockets {
		reasons = append(reasons, "it holds an outside socket at "+path+", which may be a container engine's")
	}
	return reasons
}

func (f Facts) evidence() []string {
	var evidence []string
	note := func(holds bool, format string, args ...any) {
		if holds {
			evidence = append(evidence, fmt.Sprintf(format, args...))
		}
	}
	root, mounted := f.rootMount()
	note(f.OnGVisor(), "system calls go to gVisor's kernel, not the host's")
	note(!f.shares("pid") && f.Init != "", "its own PID namespace, where process 1 is %s", f.Init)
	note(!f.shares("pid") && f.Init == "", "its own PID namespace")
	note(!f.shares("net"), "its own network namespace")
	note(f.UIDMap != "", "its own user namespace (uid map %s)", f.UIDMap)
	note(mounted && root.isOwnRoot(), "its own root file system (%s)", root.Type)
	note(f.seesHostReadOnly(), "the host's files are in view, but read-only")
	note(f.Capabilities == 0, "no capabilities")
	note(f.NoNewPrivileges, "no new privileges")
	note(f.Seccomp, "a seccomp filter")
	note(f.NoUnixSockets, "no Unix socket can be created")
	return evidence
}
