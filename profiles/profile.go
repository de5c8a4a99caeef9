// Package profiles turns built-in profiles, config files, variables and flags
// into one Profile. It is pure policy: it starts nothing and opens no
// connection. A project's files can widen a Profile only once they are
// trusted, and nothing gets past managed policy.
package profiles

import (
	"net/netip"
	"slices"
	"time"
)

// Profile is the merged policy of a run. Its paths are absolute, with symbolic
// links resolved.
//
// It is also the config format. To add a key, add a field here, with the tags
// that field.go describes, and run `go generate ./profiles` for the JSON Schema.
type Profile struct {
	Name string `json:"name" config:"-"`
	// Agent is what runs when no command is given.
	Agent string `json:"agent" as:"name"`
	// Engine is what makes the box.
	Engine string `json:"engine" enum:"auto,native,docker,kubernetes,host"`
	// Runtime is an OCI runtime, such as runc or crun.
	Runtime string `json:"runtime,omitempty" as:"word"`
	// Image is host, default, devcontainer or a reference. Without it the engine chooses.
	Image        string       `json:"image,omitempty" as:"word"`
	Build        Build        `json:"build,omitzero"`
	Devcontainer Devcontainer `json:"devcontainer,omitzero"`
	Kubernetes   Kubernetes   `json:"kubernetes,omitzero"`

	// ReadOnlyWorkspace keeps the box from changing the workspace.
	ReadOnlyWorkspace bool `json:"readOnlyWorkspace" tightens:"true"`
	// KeepHome keeps the box's private home for the project's next run.
	KeepHome bool `json:"keepHome" tightens:"false"`
	// WritableRoots are paths outside the workspace that the box may change.
	WritableRoots []string `json:"writableRoots,omitempty" as:"root" tightens:"fewer"`
	// SharedRoots are paths that are mounted directly, with no hiding, protection
	// or undo. They may lie inside the workspace.
	SharedRoots []string `json:"sharedRoots,omitempty" as:"root" tightens:"fewer"`
	// ReadableRoots are paths that the box may read and not change. They may lie
	// inside the workspace.
	ReadableRoots []string `json:"readableRoots,omitempty" as:"root" tightens:"fewer"`
	// HideRoots are doublestar globs for what the box never sees. A backslash
	// makes the next character literal.
	HideRoots []string `json:"hideRoots,omitempty" as:"hidden" tightens:"more"`
	// PrivateRoots are folders of which the box keeps its own copy.
	PrivateRoots []string `json:"privateRoots,omitempty" as:"private" tightens:"more"`
	Protect      Protect  `json:"protect,omitzero"`
	Replica      Replica  `json:"workspace,omitzero"`

	// Env holds NAME=VALUE, or NAME to pass the caller's value in.
	Env         []string     `json:"env,omitempty" as:"variable" tightens:"fewer"`
	Network     Network      `json:"network"`
	Credentials []Credential `json:"credentials,omitempty" tightens:"fewer"`
	Git         Git          `json:"git,omitzero"`
	Permissions Permissions  `json:"permissions,omitzero"`
	Limits      Limits       `json:"limits,omitzero"`

	// Mode says which of its actions the agent asks about.
	Mode     string   `json:"mode,omitempty" enum:"default,acceptEdits,plan,auto,dontAsk,bypassPermissions"`
	AutoMode AutoMode `json:"autoMode,omitzero"`
	// Instruction replaces what an unattended agent is told. In it, {box} stands
	// for what the box allows; "none" tells it nothing.
	Instruction string `json:"instruction,omitempty"`
	// MCP names the MCP servers, of those in the caller's own agent settings, that run in the box.
	MCP []string `json:"mcp,omitempty" tightens:"fewer"`
	// Agents adjusts the built-in agents and declares others, by name.
	Agents map[string]Agent `json:"agents,omitempty"`
}

// Build adds to the default image, which is then the image unless another is named.
type Build struct {
	// Base replaces the Debian image with Node that the default image starts from.
	Base string `json:"base,omitempty" as:"word"`
	// Packages are Debian packages to install.
	Packages []string `json:"packages,omitempty" as:"word"`
	// Dockerfile holds instructions that run last. It is the text and not a
	// path, so that trust covers it and no box can change it.
	Dockerfile string `json:"dockerfile,omitempty" as:"instructions"`
}

// IsZero reports whether the default image stays as it is.
func (b Build) IsZero() bool { return b.Base == "" && len(b.Packages) == 0 && b.Dockerfile == "" }

// Devcontainer adjusts how the project's dev container is run.
type Devcontainer struct {
	// Config chooses .devcontainer/NAME/devcontainer.json.
	Config string `json:"config,omitempty" as:"name"`
	// Skip lists the lifecycle commands to leave out.
	Skip []string `json:"skip,omitempty" enum:"onCreateCommand,updateContentCommand,postCreateCommand,postStartCommand,postAttachCommand" tightens:"more"`
}

// Kubernetes says where and how the kubernetes engine makes its Pod.
type Kubernetes struct {
	// Context replaces the kubeconfig's current context.
	Context string `json:"context,omitempty" as:"word"`
	// Namespace replaces the context's namespace.
	Namespace string `json:"namespace,omitempty" as:"word"`
	// RuntimeClass names the Pod's RuntimeClass.
	RuntimeClass string `json:"runtimeClass,omitempty" as:"word"`
	// NodeSelector gives the labels that the Pod's node must have.
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// Tolerations let the Pod onto tainted nodes.
	Tolerations []Toleration `json:"tolerations,omitempty"`
	// DepotImage holds the static /bin/busybox that starts agentbox in the Pod. It is Docker Hub's busybox:1.37.0-musl unless set.
	DepotImage string `json:"depotImage,omitempty" as:"word"`
	// PullSecrets name the Secrets that the images are pulled with.
	PullSecrets []string `json:"pullSecrets,omitempty" as:"word"`
	// StartTimeout is how long the Pod may take to be scheduled and started. It is ten minutes unless set.
	StartTimeout time.Duration `json:"startTimeout,omitempty"`
}

// Toleration matches a node's taint.
type Toleration struct {
	// Key is the taint's. Without it, the Exists operator matches every taint.
	Key string `json:"key,omitempty" as:"word"`
	// Operator is Equal unless set.
	Operator string `json:"operator,omitempty" enum:"Equal,Exists"`
	// Value is what Equal compares with.
	Value string `json:"value,omitempty"`
	// Effect limits the match to taints with that effect.
	Effect string `json:"effect,omitempty" enum:"NoSchedule,PreferNoSchedule,NoExecute"`
}

// Protect changes the list of paths that the host runs unasked. Its globs are
// relative to a writable root.
type Protect struct {
	// Add protects more paths.
	Add []string `json:"add,omitempty" as:"relativeGlob" tightens:"more"`
	// Lift lets the box change paths that are protected by default.
	Lift []string `json:"lift,omitempty" as:"relativeGlob" tightens:"fewer"`
}

// Replica configures the copy of each root that the box works on.
type Replica struct {
	// MaxCopySize is the size above which an ignored directory or file that cannot be cloned is not copied. Zero means no limit.
	MaxCopySize int64 `json:"maxCopySize,omitempty" as:"size" tightens:"lower"`
}

// Network says what a box may reach.
type Network struct {
	// Off leaves the box no network, whatever else is allowed.
	Off bool `json:"off,omitempty" tightens:"true"`
	// Model allows the agent's model API.
	Model bool `json:"model,omitempty" tightens:"false"`
	// Remotes allows fetching from the workspace's git remotes.
	Remotes bool `json:"remotes,omitempty" tightens:"false"`
	// Allow lists what else may be reached. preset:NAME stands for that preset's routes.
	Allow []Route `json:"allow,omitempty" tightens:"fewer"`
	// Deny beats Allow.
	Deny []HostPattern `json:"deny,omitempty" tightens:"more"`
	// PrivateRanges are the private addresses that allowed names may resolve to.
	PrivateRanges []netip.Prefix `json:"privateRanges,omitempty" tightens:"fewer"`
	// Publish shows these ports of the box on the host's loopback, each as PORT or HOSTPORT:PORT.
	Publish []PublishedPort `json:"publish,omitempty" tightens:"fewer"`
	// HostPorts shows these ports of the host's loopback in the box.
	HostPorts []uint16 `json:"hostPorts,omitempty" tightens:"fewer"`
}

// Route allows a host. With Methods or Paths it allows only the HTTP requests
// that match both; Paths are doublestar globs.
type Route struct {
	Host    HostPattern `json:"host" config:"required"`
	Methods []string    `json:"methods,omitempty" as:"method" config:"nonempty"`
	Paths   []string    `json:"paths,omitempty" as:"urlGlob" config:"nonempty"`
}

// Credential is a secret that the gateway adds to requests for one host.
type Credential struct {
	// Env names the variable that holds a placeholder in the box. The secret
	// comes from File or Command if one is set, else from the caller's Env.
	Env string `json:"env,omitempty" as:"variableName"`
	// File holds the secret.
	File string `json:"file,omitempty" as:"path"`
	// Command runs on the host and prints the secret.
	Command []string `json:"command,omitempty" config:"nonempty"`
	// Host receives the secret.
	Host HostPattern `json:"host" config:"required"`
	// Paths are doublestar globs for the requests that get the secret.
	Paths []string `json:"paths,omitempty" as:"urlGlob" config:"nonempty"`
	// Header carries the secret; empty means Authorization.
	Header string `json:"header,omitempty" as:"name"`
}

// Git is the push policy.
type Git struct {
	// Push lists the branches that may be created or fast-forwarded.
	Push []string `json:"push,omitempty" as:"relativeGlob" tightens:"fewer"`
}

// Permissions holds the guard's Tool(specifier) rules and the mode switches.
type Permissions struct {
	// Allow lists the tool calls that need no question.
	Allow []string `json:"allow,omitempty" as:"rule" tightens:"fewer"`
	// Ask lists the tool calls that need an answer. It beats Allow.
	Ask []string `json:"ask,omitempty" as:"rule" tightens:"more"`
	// Deny lists the tool calls that are blocked, also in bypass mode.
	Deny []string `json:"deny,omitempty" as:"rule" tightens:"more"`
	// Webhook is the URL that answers for Ask when nobody is there.
	Webhook string `json:"webhook,omitempty" as:"url"`
	// DisableBypass refuses bypass mode. No other layer can undo it.
	DisableBypass bool `json:"disableBypassPermissionsMode,omitempty" as:"disable" tightens:"true"`
	// DisableAuto refuses auto mode. No other layer can undo it.
	DisableAuto bool `json:"disableAutoMode,omitempty" as:"disable" tightens:"true"`
}

// Limits bounds a run. Zero means no limit.
type Limits struct {
	// Timeout ends the run after this long.
	Timeout time.Duration `json:"timeout,omitempty" tightens:"lower"`
	// Idle ends the run when it has been idle for this long.
	Idle time.Duration `json:"idle,omitempty" tightens:"lower"`
	// Memory is the size of the box's memory.
	Memory int64 `json:"memory,omitempty" as:"size" tightens:"lower"`
	// Pids is the number of processes and threads.
	Pids int64 `json:"pids,omitempty" tightens:"lower"`
	// CPUs is the number of processors, which may be a fraction.
	CPUs float64 `json:"cpus,omitempty" tightens:"lower"`
	// Tmp is the size of the temporary space.
	Tmp int64 `json:"tmp,omitempty" as:"size" tightens:"lower"`
	// Disk is how much the box may add to its roots.
	Disk int64 `json:"disk,omitempty" as:"size" tightens:"lower"`
	// Log is the size of the run's log.
	Log int64 `json:"log,omitempty" as:"size" tightens:"lower"`
}

// AllWritableRoots lists the paths besides the workspace that the box can change, replicated or shared.
func (p *Profile) AllWritableRoots() []string { return slices.Concat(p.WritableRoots, p.SharedRoots) }
