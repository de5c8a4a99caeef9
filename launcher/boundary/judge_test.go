package boundary

import (
	"slices"
	"strings"
	"testing"
)

// These tables stand for places that the suite cannot start. They were written
// from documentation and public logs, not recorded. The places that it can
// start are judged for real in integration/boundary_test.go.

const (
	dockerCapabilities = 0xa80425fb
	allCapabilities    = 0x1ffffffffff
	wslKernel          = "5.15.167.4-microsoft-standard-WSL2 #1 SMP Tue Nov 5 00:21:55 UTC 2024"
)

func machine(mounts ...Mount) Facts {
	return Facts{
		OS: "linux", UID: 1000, Capabilities: allCapabilities, Shared: []string{"pid", "net", "ipc", "user"}, Init: "systemd",
		Mounts: append([]Mount{{Point: "/", Root: "/", Type: "ext4", Source: "/dev/sda1", Writable: true}}, mounts...),
		Links:  []string{"eth0"}, DefaultRoute: true,
	}
}

func container(mounts ...Mount) Facts {
	return Facts{
		OS: "linux", UID: 1000, Capabilities: dockerCapabilities, Shared: []string{"user"}, Init: "sh",
		Mounts: append([]Mount{{Point: "/", Root: "/", Type: "overlay", Source: "overlay", Writable: true}}, mounts...),
		Links:  []string{"eth0"}, DefaultRoute: true,
	}
}

func bind(root, point string) Mount {
	return Mount{Point: point, Root: root, Type: "ext4", Source: "/dev/sda1", Writable: true}
}

func (f Facts) with(change func(*Facts)) Facts {
	f.Mounts = slices.Clone(f.Mounts)
	change(&f)
	return f
}

func (f Facts) on(kind, source, root string) Facts {
	return f.with(func(f *Facts) {
		f.Mounts[0] = Mount{Point: "/", Root: root, Type: kind, Source: source, Writable: true}
	})
}

func TestPlacesFromTables(t *testing.T) {
	id := strings.Repeat("ab", 32)
	hostname := bind("/var/lib/docker/containers/"+id+"/hostname", "/etc/hostname")
	podHosts := bind("/var/lib/kubelet/pods/0f3c/etc-hosts", "/etc/hosts")
	hostRoot := Mount{Point: "/run/host", Root: "/root", Type: "btrfs", Writable: true, HasSystem: true}
	desktop := func(root string) Mount {
		return Mount{Point: "/work", Root: root, Type: "fakeowner", Source: "/run/host_mark/Users", Writable: true}
	}
	toolbox := func(markers ...string) Facts {
		return container(hostRoot, bind("/home/ada", "/home/ada")).with(func(f *Facts) { f.Shared, f.Markers = []string{"pid", "net", "ipc"}, markers })
	}
	runner := func(service string, virtual bool, ancestors ...string) Facts {
		return machine().with(func(f *Facts) { f.Machine = Machine{Service: service, Virtual: virtual, Ancestors: ancestors} })
	}
	for name, tc := range map[string]struct {
		facts  Facts
		kind   Kind
		reason string
	}{
		"macOS":              {Facts{OS: "darwin", UID: 501}, Host, "darwin"},
		"laptop":             {machine(), Host, "bare host"},
		"laptop on btrfs":    {machine().on("btrfs", "/dev/sda3", "/@"), Host, "bare host"},
		"laptop on zfs":      {machine().on("zfs", "rpool/ROOT/ubuntu", "/"), Host, "bare host"},
		"Silverblue":         {machine().on("xfs", "/dev/sda3", "/ostree/deploy/fedora/deploy/1f.0"), Host, "bare host"},
		"live CD":            {machine().on("overlay", "/cow", "/"), Host, "bare host"},
		"laptop with marker": {machine().with(func(f *Facts) { f.Markers, f.Init = []string{"/run/agentbox"}, "agentbox" }), Host, "bare host"},
		"WSL2":               {machine().with(func(f *Facts) { f.Kernel, f.Shared = wslKernel, []string{"net", "user"} }), WSL, "Windows"},
		"Toolbx":             {toolbox(toolbxMarker), Toolbx, "by design"},
		"Distrobox":          {toolbox(toolbxMarker, distroboxMarker), Distrobox, "by design"},
		"Toolbx unmarked":    {toolbox(), Container, "host's root at /run/host"},

		"Docker with a stray marker": {container(hostname).with(func(f *Facts) { f.Markers = []string{toolbxMarker} }), Docker, ""},
		"Docker on WSL2":             {container(hostname).with(func(f *Facts) { f.Kernel = wslKernel }), Docker, ""},
		"Docker on btrfs":            {container(hostname).on("btrfs", "/dev/sda3", "/@/var/lib/docker/btrfs/subvolumes/"+id), Docker, ""},
		"Docker on zfs":              {container(hostname).on("zfs", "rpool/docker/"+id, "/"), Docker, ""},
		"Docker Desktop":             {container(hostname, desktop("/ada/src/app")), Docker, ""},
		"Docker Desktop with home":   {container(hostname, desktop("/ada")), Docker, "home directory"},
		"home on a btrfs subvolume":  {container(hostname, bind("/@home/ada", "/h")), Docker, "home directory"},
		"project below a home":       {container(hostname, bind("/home/ada/app", "/work")), Docker, ""},

		"Pod":               {container(podHosts), Kubernetes, ""},
		"Pod with a volume": {container(podHosts, bind("/", "/data")), Kubernetes, ""},
		"Pod with hostPID":  {container(podHosts).with(func(f *Facts) { f.Shared = []string{"pid"} }), Kubernetes, "PID namespace"},
		"Pod with /etc":     {container(podHosts, bind("/etc", "/node")), Kubernetes, "write to the host's /etc"},

		"GitHub's runner":          {runner("hosted-compute-agent.service", true, "bash", "Runner.Worker", "Runner.Listener"), CIMachine, ""},
		"self-hosted runner":       {runner("actions.runner.org.box.service", true, "bash", "Runner.Worker"), Host, "bare host"},
		"runner without a job":     {runner("hosted-compute-agent.service", true, "bash"), Host, "bare host"},
		"runner that is no VM":     {runner("hosted-compute-agent.service", false, "Runner.Worker"), Host, "bare host"},
		"declared, but bare metal": {machine().with(func(f *Facts) { f.Machine.Declared = true }), Host, "bare host"},
	} {
		t.Run(name, func(t *testing.T) {
			v := Judge(tc.facts)
			if v.Kind != tc.kind || v.Recognised != (tc.reason == "") || !strings.Contains(strings.Join(v.Reasons, "\n"), tc.reason) {
				t.Errorf("want kind %s and reason %q, got\n%s", tc.kind, tc.reason, v)
			}
			if v.Recognised && len(v.Evidence) == 0 {
				t.Error("recognised without evidence")
			}
		})
	}
}

func TestEachFaultOfABoxIsFound(t *testing.T) {
	sound := Facts{OS: "linux", UID: 1000, NoNewPrivileges: true, Seccomp: true, Mounts: []Mount{{Point: "/", Root: "/", Type: "tmpfs"}}}
	// What a box wrote into its workspace must not stop the next box.
	sound.Mounts = append(sound.Mounts, Mount{Point: "/work", Root: "/home/work", Type: "ext4", HasHome: true, HasSystem: true})
	if faults := BoxFaults(sound); len(faults) > 0 {
		t.Fatalf("a sound box has faults: %q", faults)
	}
	for want, weaken := range map[string]func(*Facts){
		"runs as root":       func(f *Facts) { f.UID = 0 },
		"has capabilities":   func(f *Facts) { f.Capabilities = 1 },
		"gain privileges":    func(f *Facts) { f.NoNewPrivileges = false },
		"no seccomp":         func(f *Facts) { f.Seccomp = false },
		"through eth0":       func(f *Facts) { f.Links = []string{"eth0"} },
		"PID namespace":      func(f *Facts) { f.Shared = []string{"pid"} },
		"network namespace":  func(f *Facts) { f.Shared = []string{"net"} },
		"IPC namespace":      func(f *Facts) { f.Shared = []string{"ipc"} },
		"socket at /d.sock":  func(f *Facts) { f.EngineSockets = []string{"/d.sock"} },
		"root at /work":      func(f *Facts) { f.Mounts[1].Root = "/" },
		"is the host's":      func(f *Facts) { f.Mounts[0].Type = "ext4" },
		"the host's devices": func(f *Facts) { f.Mounts[1] = Mount{Point: "/dev", Root: "/", Type: "devtmpfs"} },
		"/proc":              func(f *Facts) { f.NoProc = true },
	} {
		if faults := BoxFaults(sound.with(weaken)); len(faults) != 1 || !strings.Contains(faults[0], want) {
			t.Errorf("want one fault with %q, got %q", want, faults)
		}
	}
}

func TestEgress(t *testing.T) {
	for want, facts := range map[Egress]Facts{
		EgressOpen:    container(),
		EgressLocal:   container().with(func(f *Facts) { f.DefaultRoute = false }),
		EgressNone:    container().with(func(f *Facts) { f.Links = nil }),
		EgressUnknown: {OS: "darwin"},
	} {
		if got := Judge(facts).Egress; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func BenchmarkMeasureAndJudge(b *testing.B) {
	for b.Loop() {
		facts, err := Measure()
		if err != nil || Judge(facts).Kind == "" {
			b.Fatal(err)
		}
	}
}

func BenchmarkCheckInside(b *testing.B) {
	for b.Loop() {
		_, _ = CheckInside(false) // It does the same work whatever it finds.
	}
}
