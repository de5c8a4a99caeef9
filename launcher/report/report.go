// Package report joins what the parts of a run have recorded into one value, and
// shows it. It copies no value of a variable, no credential and no webhook from
// the policy, and masks the secrets that the box was given wherever they turn
// up. Text from the box stays text in every form that it writes.
package report

import (
	"time"

	"agentbox/launcher/boundary"
	"agentbox/launcher/gateway"
	"agentbox/launcher/guard"
	"agentbox/launcher/record"
	"agentbox/launcher/workspace"
	"agentbox/launcher/workspace/gitdir"
)

//go:generate go test -run TestSchemaIsInStep -update

// SchemaVersion rises when a field is removed or changes its meaning.
const SchemaVersion = 1

// Running is the outcome, with exit code -1, of a run that has not ended.
const Running record.Outcome = "running"

// Report is what happened in one run.
type Report struct {
	SchemaVersion int `json:"schemaVersion"`
	// Run is missing when the run was refused before it was recorded.
	Run     string         `json:"run,omitempty"`
	Outcome record.Outcome `json:"outcome"`
	// ExitCode is agentbox's own exit status.
	ExitCode int `json:"exitCode"`
	// Stopped is set when `agentbox stop` ended the run.
	Stopped bool `json:"stopped,omitempty"`
	// Limit names the limit that ended the run.
	Limit     string   `json:"limit,omitempty"`
	LimitsHit []string `json:"limitsHit,omitempty"`
	// ClockSkew is how many seconds the box's clock was ahead, if it was ever more than a minute off.
	ClockSkew int64 `json:"clockSkew,omitempty"`
	// FailedOn lists the kinds of finding that --fail-on named and the run has.
	FailedOn []string `json:"failedOn,omitempty"`
	Error    string   `json:"error,omitempty"`
	// Settled is false while files and refs are still to be checked and counted.
	Settled bool `json:"settled"`
	// Unreadable says which parts of the record are left out, and why.
	Unreadable []string `json:"unreadable,omitempty"`
	// Unobserved names the parts, out of network, guard and git, that the engine does not record. They are empty whatever the run did.
	Unobserved []string `json:"unobserved,omitempty"`

	Started   time.Time `json:"started"`
	Ended     time.Time `json:"ended,omitzero"`
	Workspace string    `json:"workspace,omitempty"`
	Command   []string  `json:"command,omitempty"`
	Findings  Findings  `json:"findings"`
	Next      []Step    `json:"next,omitempty"`

	Files   workspace.Summary `json:"files,omitzero"`
	Git     gitdir.Summary    `json:"git,omitzero"`
	Network gateway.Summary   `json:"network"`
	Guard   Guard             `json:"guard"`

	Versions Versions `json:"versions"`
	// Boundary is missing when no box was started.
	Boundary *boundary.Verdict `json:"boundary,omitempty"`
	Policy   *Policy           `json:"policy,omitempty"`

	// mask and redacted are set if Make was given the run's secrets, and details by Live.Unwrap.
	mask     func(string) string
	redacted redactedParts
	details  string
}

// Guard is what the agent's hooks say that they decided.
type Guard struct {
	Calls  int `json:"calls"`
	Denied int `json:"denied"`
	// Decisions are the first of the calls that a rule applied to.
	Decisions []guard.Event `json:"decisions,omitempty"`
}

// Versions says what ran. One that cannot be told from outside the box is missing.
type Versions struct {
	Agentbox string `json:"agentbox"`
	// Image is the image's id, or for the host image the system's name.
	Image string `json:"image,omitempty"`
	Agent string `json:"agent,omitempty"`
}
