package profiles

// Agent adjusts a built-in agent, or declares another.
type Agent struct {
	// Version picks a built-in agent's program: an exact version, which is
	// fetched from npm, or "image" for the image's own.
	Version string `json:"version,omitempty" as:"name"`
	// Libc is the image's C library. Without it, an image with alpine or musl in its name has musl.
	Libc string `json:"libc,omitempty" enum:"glibc,musl"`
	// Hosts replaces the hosts of the agent's model API.
	Hosts []Route `json:"hosts,omitempty" config:"nonempty"`
	// Credential replaces the agent's keys and login. Its host is allowed with the model API.
	Credential *Credential `json:"credential,omitempty"`

	// Command starts a declared agent. Without it, the agent's name does.
	Command []string `json:"command,omitempty" config:"nonempty"`
	// Bypass holds the arguments that turn a declared agent's prompts off.
	Bypass []string `json:"bypass,omitempty" config:"nonempty"`
	// Modes holds a declared agent's arguments for its other modes.
	Modes Modes `json:"modes,omitzero"`
	// Prompt holds the arguments that run a declared agent on one prompt, with {prompt} in its place.
	Prompt []string `json:"prompt,omitempty" config:"nonempty"`
	// State lists a declared agent's folders, such as ~/.myagent. The box has its own.
	State []string `json:"state,omitempty"`
	// Copy lists the files and folders of the caller's home that are copied in for a declared agent.
	Copy []string `json:"copy,omitempty"`
}

// ArgumentsByMode gives a declared agent's arguments for each mode's name.
func (a Agent) ArgumentsByMode() map[string][]string {
	return map[string][]string{"acceptEdits": a.Modes.AcceptEdits, "plan": a.Modes.Plan, "auto": a.Modes.Auto, "dontAsk": a.Modes.DontAsk, ModeBypass: a.Bypass}
}

// Modes holds the arguments for each mode. One without any is a mode that the agent lacks.
type Modes struct {
	AcceptEdits []string `json:"acceptEdits,omitempty" config:"nonempty"`
	Plan        []string `json:"plan,omitempty" config:"nonempty"`
	Auto        []string `json:"auto,omitempty" config:"nonempty"`
	DontAsk     []string `json:"dontAsk,omitempty" config:"nonempty"`
}

// AutoMode holds rules, in plain words, for an agent that has a classifier. Each
// list replaces the agent's own unless it holds "$defaults".
type AutoMode struct {
	// Environment describes what is yours and can be trusted.
	Environment []string `json:"environment,omitempty"`
	// Allow lists exceptions to soft_deny.
	Allow []string `json:"allow,omitempty"`
	// SoftDeny lists what is blocked unless the user asked for it.
	SoftDeny []string `json:"soft_deny,omitempty"`
	// HardDeny lists what is always blocked.
	HardDeny []string `json:"hard_deny,omitempty"`
}

// The modes that mean the same for every agent.
const (
	ModeDefault = "default"
	ModeBypass  = "bypassPermissions"
)
