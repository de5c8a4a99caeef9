package docker

import (
	_ "embed" // for the filter
	"encoding/json"

	"github.com/opencontainers/runtime-spec/specs-go"

	"agentbox/launcher/engine/oci"
)

// nativeFilter is oci.Seccomp as amd64 has it, which also serves arm64. It is
// kept as a file because only Linux can work it out, and a Mac needs it too.
//
//go:generate go test -run TestTheFilterIsTheNativeEngines -update
//go:embed seccomp.json
var nativeFilter []byte

// seccompProfile gives a container the native engine's filter, whatever the daemon's default is.
func seccompProfile(descends bool) (string, error) {
	var filter specs.LinuxSeccomp
	if err := json.Unmarshal(nativeFilter, &filter); err != nil {
		return "", err
	}
	if descends {
		oci.AllowDescent(&filter)
	}
	text, err := json.Marshal(filter)
	return string(text), err
}
