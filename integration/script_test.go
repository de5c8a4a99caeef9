package integration

import (
	"testing"

	"agentbox/integration/rig"
)

func TestScript(t *testing.T) {
	t.Parallel()
	rig.RunScripts(t, "testdata/script/*.txtar")
}
