// Package depot runs a box on a machine that cannot see the caller's files.
//
// The depot is a second container beside the box. It has a volume for each mount,
// with a copy of the mount's source, and the engine mounts those where the Plan says.
// A filesync.Synchronizer keeps each volume in step with its source, through package
// transport. One resumable connection carries that and the link to init.
package depot

import "time"

// The first arguments that make the agentbox binary act as the depot, and as
// the relay between its standard streams and the depot. The second is the path of FilesDir.
const (
	Command      = "__depot"
	RelayCommand = "__relay"
)

// FilesDir is the depot's place in the volume that the box's mounts come from. The box's user owns it.
const FilesDir = "files"

// Names in that folder.
const (
	// OwnVolume is the box's plan.OwnDir.
	OwnVolume   = "own"
	relaySocket = "relay"
)

// ReadyFile, if an engine has made that FIFO in OwnVolume, gets a line once init can be started.
const ReadyFile = "ready"

// ReconnectTimeout is how long each side waits for a dropped connection to come back.
const ReconnectTimeout = 10 * time.Minute

// hello starts each connection. A new session ends the last one, and its box.
type hello struct{ Session string }

type op string

const (
	// opSeal establishes that the network leads nowhere, and keeps watching it.
	opSeal op = "seal"
	// opTransfer hands the stream to a transport.Server.
	opTransfer op = "transfer"
	// opMeet turns the stream into the link to init.
	opMeet op = "meet"
	// opStop is answered once nothing in the box runs.
	opStop op = "stop"
	// opRelease says that the download is complete, so the depot may obey a SIGTERM.
	opRelease op = "release"
)

type request struct{ Op op }

// Outcome is the depot's answer to a request.
type Outcome struct {
	Error string `json:",omitempty"`
	// Breach names the way out that ended the box.
	Breach string `json:",omitempty"`
	// Terminated says that something other than the launcher has told the depot to stop.
	Terminated bool `json:",omitempty"`
	// Died says that init had ended before it was told to.
	Died bool `json:",omitempty"`
}
