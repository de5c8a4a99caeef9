// Package boundary decides whether something stands between a process and the
// machine around it. A boundary has its own processes and its own network,
// holds no privilege over the kernel, and shows neither the host's root, a home
// directory nor a container engine's socket. A throw-away machine counts too.
//
// That one definition has three uses: Judge applies it to the Facts of where we
// are, CheckPlan to a box before it starts, and CheckInside to a box from
// within. Nothing here reads a variable or a marker file as proof, and nothing
// sends a packet.
package boundary

// Facts is what can be measured about the place where a process runs.
type Facts struct {
	OS string `json:"os"`
	// Kernel is the release and the version that uname gives.
	Kernel string `json:"kernel"`
	// NoProc means that there is no proc file system to measure with.
	NoProc bool `json:"noProc,omitempty"`

	UID int `json:"uid"`
	// Capabilities is the set that the process has, or could gain through exec.
	Capabilities    uint64 `json:"capabilities"`
	NoNewPrivileges bool   `json:"noNewPrivileges,omitempty"`
	Seccomp         bool   `json:"seccomp,omitempty"`

	// KernelAccess lists the host's disks and kernel settings that root in here could write.
	KernelAccess []string `json:"kernelAccess,omitempty"`

	// Shared names the namespaces that are the host's: pid, net, ipc or user.
	Shared []string `json:"shared,omitempty"`
	// UIDMap is the user namespace's map, if it is not the host's.
	UIDMap string `json:"uidMap,omitempty"`
	// Init is the name of process 1.
	Init string `json:"init,omitempty"`

	Mounts []Mount `json:"mounts"`
	// EngineSockets lists the container engines' sockets that are in view.
	EngineSockets []string `json:"engineSockets,omitempty"`
	// ForeignSockets lists the other sockets that were mounted in from outside. Any of them may be an engine's.
	ForeignSockets []string `json:"foreignSockets,omitempty"`
	// NoUnixSockets means that the process may not create a Unix socket.
	NoUnixSockets bool `json:"noUnixSockets,omitempty"`

	// Links names the network interfaces that are up, other than loopback.
	Links        []string `json:"links,omitempty"`
	DefaultRoute bool     `json:"defaultRoute,omitempty"`

	// Markers lists the marker files present. They name a kind and prove nothing.
	Markers []string `json:"markers,omitempty"`
	Machine Machine  `json:"machine,omitzero"`
}

// Mount is one line of mountinfo, and what was found at its mount point.
type Mount struct {
	Point string `json:"point"`
	// Root is the mounted folder's path within its file system.
	Root     string `json:"root"`
	Type     string `json:"type"`
	Source   string `json:"source"`
	Device   [2]int `json:"device"`
	Writable bool   `json:"writable,omitempty"`
	// HasSystem and HasHome say that the contents look like an installed
	// system, or like somebody's home directory.
	HasSystem bool `json:"hasSystem,omitempty"`
	HasHome   bool `json:"hasHome,omitempty"`
}

// Machine is the evidence that the whole machine is there to be thrown away.
type Machine struct {
	// Service is the system service whose control group holds the process.
	// Only root can put a process there.
	Service string `json:"service,omitempty"`
	// Declared means that managed policy, which only root can write, calls
	// this machine a boundary.
	Declared bool `json:"declared,omitempty"`
	// Ancestors and Virtual are measured only where one of the above applies.
	Ancestors []string `json:"ancestors,omitempty"`
	Virtual   bool     `json:"virtual,omitempty"`
}
