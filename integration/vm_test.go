package integration

import (
	"os"
	"testing"

	"agentbox/integration/rig"
)

// The suite's own machine has one version of cgroups. This one has version 2, on Debian's kernel.
func TestLimitsHoldOnCgroupV2(t *testing.T) {
	t.Parallel()
	kernel := rig.Cache("kernel", "vmlinuz")
	_, err := os.Stat(kernel)
	rig.Need(t, err, "run `.ci/install kernel` as root, on amd64")
	rig.Program(t, "qemu-system-x86_64")
	const killed = "status 137, groups 5: agentbox: the box reached its memory limit"
	rig.New(t, rig.Root).Command("bash", rig.Repository()+"/integration/testdata/vm/boot", kernel, rig.Binary(), rig.Program(t, "runc")).
		Env("PATH=/usr/sbin:/usr/bin:/sbin:/bin").Run().ExpectStdoutContains(
		"unlimited: status 0, groups 5", "root: "+killed, "\ndelegated: "+killed, "runc: "+killed,
		"undelegated: status 125, groups 5: agentbox: limits.memory cannot be enforced", "cpus: status 0, groups 5: 50000 100000")
}
