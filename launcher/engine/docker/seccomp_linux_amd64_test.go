package docker

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"testing"

	"agentbox/launcher/engine/oci"
)

var update = flag.Bool("update", false, "write seccomp.json")

func TestTheFilterIsTheNativeEngines(t *testing.T) {
	filter, err := oci.Seccomp()
	if err != nil {
		t.Fatal(err)
	}
	filter.Architectures = nil // which leaves only the daemon's own
	want, err := json.Marshal(filter)
	if want = append(want, '\n'); err == nil && *update {
		err = os.WriteFile("seccomp.json", want, 0o644)
	} else if !bytes.Equal(nativeFilter, want) {
		t.Error("seccomp.json is out of date: run `go generate ./launcher/engine/docker`")
	}
	if err != nil {
		t.Fatal(err)
	}
}
