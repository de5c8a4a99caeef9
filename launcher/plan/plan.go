// Package plan describes a box as one plain value. A Plan holds no secret, so
// it can be printed and stored, and it is all that an engine needs to know.
package plan

import "agentbox/profiles"

// The engines, and the images that are not references.
const (
	EngineAuto       = "auto"
	EngineNative     = "native"
	EngineDocker     = "docker"
	EngineHost       = "host"
	EngineKubernetes = "kubernetes"

	ImageHost         = "host"
	ImageDefault      = "default"
	ImageDevcontainer = "devcontainer"
)

// Plan says everything about one box.
type Plan struct {
	ID      string `json:"id"`
	Engine  string `json:"engine"`
	Runtime string `json:"runtime,omitempty"`
	Image   string `json:"image"`
	// Build is what the default image gets besides.
	Build profiles.Build `json:"build,omitzero"`
	// Kubernetes is set for that engine alone.
	Kubernetes profiles.Kubernetes `json:"kubernetes,omitzero"`
	// Root is the unpacked image, for the native engine. It is found after planning.
	Root *Root `json:"-"`

	// Init is the command that starts the agentbox binary in the box.
	Init    []string `json:"init"`
	Command []string `json:"command"`
	// Agent names the adapter in use; it is empty for any other command.
	Agent      string `json:"agent,omitempty"`
	Bypass     bool   `json:"bypass"`
	Unattended bool   `json:"unattended"`

	// Workspace and Dir are the same paths inside and outside.
	Workspace string `json:"workspace"`
	Dir       string `json:"dir"`
	User      User   `json:"user"`
	// Env is laid over the image's own variables.
	Env map[string]Value `json:"env"`

	// Mounts are made parents first; of two at one target, the later wins.
	Mounts []Mount         `json:"mounts"`
	Files  []File          `json:"files"`
	Needs  []Need          `json:"needs,omitempty"`
	Egress Egress          `json:"egress"`
	Limits profiles.Limits `json:"limits,omitzero"`
}

// Need is a program that the box must have.
type Need struct {
	Program string `json:"program"`
	// By says what starts it.
	By string `json:"by"`
	// Script marks one that an interpreter reads, so that it only has to be there.
	Script bool `json:"script,omitempty"`
	// Always marks one that no run can do without. Only an unattended run needs the others.
	Always bool `json:"always,omitempty"`
	// Fix marks one that every run can do without. It is printed in the notice.
	Fix string `json:"fix,omitempty"`
}

// Root is an image's files and variables.
type Root struct {
	Dir string
	Env []string
}

// User is who the command runs as. It is never root.
type User struct {
	Name string `json:"name"`
	UID  int    `json:"uid"`
	GID  int    `json:"gid"`
	Home string `json:"home"`
}

// Value is the value of a variable in the box.
type Value struct {
	Text string
	// FromCaller marks a value passed in with --env, which may be a secret.
	FromCaller bool
}

// MarshalText keeps the caller's values out of printed and stored Plans.
func (v Value) MarshalText() ([]byte, error) {
	if v.FromCaller {
		return []byte("(from the caller)"), nil
	}
	return []byte(v.Text), nil
}

// UnmarshalText reads a stored Plan's value.
func (v *Value) UnmarshalText(text []byte) error {
	*v = Value{Text: string(text)}
	return nil
}

// MountKind says what a Mount shows at its target.
type MountKind string

// The kinds of mount.
const (
	// Bind shows the caller's file or folder at Source. What the caller owns
	// there, the box's user owns inside.
	Bind MountKind = "bind"
	// System shows part of the machine read-only, with its owners unchanged.
	System MountKind = "system"
	// Scratch is an empty folder in memory that anyone may write.
	Scratch MountKind = "scratch"
	// HiddenDir and HiddenFile cover Target with an empty, read-only stand-in.
	HiddenDir  MountKind = "hiddenDir"
	HiddenFile MountKind = "hiddenFile"
	// Link is a symbolic link to Source, in the host image's fresh root.
	Link MountKind = "link"
)

// Mount is one entry of the box's file system. Engines refuse a Source that
// passes through a symbolic link, so resolve it first. A missing Target is
// created, also inside another Bind: aim only at workspace paths that exist.
type Mount struct {
	Kind     MountKind `json:"kind"`
	Source   string    `json:"source,omitempty"`
	Target   string    `json:"target"`
	Writable bool      `json:"writable,omitempty"`
	// Replicated marks a root. The box gets a replica of it, with placeholders for the hidden paths in it.
	Replicated bool `json:"replicated,omitempty"`
	// GitDir marks a private git directory, which a remote engine transfers only while git is idle.
	GitDir bool `json:"-"`
	// Why is a few words for --dry-run and for refusals.
	Why string `json:"why,omitempty"`
}

// ShowsHost reports whether Source is a file or folder of the host.
func (m Mount) ShowsHost() bool { return m.Kind == Bind || m.Kind == System }

// Hides reports whether the mount is a stand-in for something hidden.
func (m Mount) Hides() bool { return m.Kind == HiddenDir || m.Kind == HiddenFile }

// File is a small generated file that the box can read and cannot change.
type File struct {
	Path       string `json:"path"`
	Content    string `json:"-"`
	Executable bool   `json:"executable,omitempty"`
}

// Paths that are the same in every box.
const (
	// OwnDir holds what agentbox itself puts into a box.
	OwnDir = "/run/agentbox"
	// BinDir is on PATH, and has the agentbox binary.
	BinDir = OwnDir + "/bin"
	// LinkSocket is where a container finds the socket that leads to its launcher.
	LinkSocket = OwnDir + "/link"
	// DefaultPath is PATH where neither the image nor the caller gives one.
	DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// Hostname is the box's name for itself.
	Hostname = "agentbox"
	// Resolver is the address that /etc/resolv.conf names.
	Resolver = "127.0.0.53"
	// TrustBundle has the host's roots and the gateway's authority.
	TrustBundle = "/etc/ssl/certs/ca-certificates.crt"
	// NodeBundle has those of them that Node has not built in.
	NodeBundle = "/etc/ssl/certs/node/extra.pem"
	// NodeStandIn is a script for NodeCommand, which starts node with NodeBundle in NodeTrustVariable.
	// The command's name is a path, so that a script of that name can pass it on.
	NodeStandIn       = OwnDir + "/node/node"
	NodeCommand       = OwnDir + "/start-node"
	NodeTrustVariable = "NODE_EXTRA_CA_CERTS"
)

// HasInterface is true of a box with more than loopback. It does not start unless that leads nowhere.
func (p *Plan) HasInterface() bool { return p.Engine == EngineKubernetes }

// Set gives a variable a value that is no secret.
func (p *Plan) Set(name, value string) { p.Env[name] = Value{Text: value} }

// Environ lists the variables as NAME=VALUE.
func (p *Plan) Environ() []string {
	env := make([]string, 0, len(p.Env))
	for name, value := range p.Env {
		env = append(env, name+"="+value.Text)
	}
	return env
}
