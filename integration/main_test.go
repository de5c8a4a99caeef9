// Package integration tests the built binary from outside, one file a topic.
// docs/testing.md explains how to run the tests and how to write one.
package integration

import (
	"os"
	"testing"

	"agentbox/integration/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }
