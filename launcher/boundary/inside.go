package boundary

import (
	"fmt"
	"slices"
	"strings"

	"agentbox/launcher/message"
)

// CheckInside is init's last look before it starts the command. It asks more
// than Judge does, since agentbox made this box. Privileges are read from the
// calling thread, so call it on the one that will start the command.
// It returns the evidence that the box is sound. With inPod the box may have
// interfaces, which its caller has already found to lead nowhere.
func CheckInside(inPod bool) ([]string, error) {
	f, err := measureBox()
	if err != nil {
		return nil, fmt.Errorf("cannot check the box from inside: %w", err)
	}
	network := "no network interface but loopback"
	if inPod {
		f.Links, network = nil, "a NetworkPolicy that denies everything, and no answer from the cluster's own addresses"
	}
	if faults := BoxFaults(f); len(faults) > 0 {
		return nil, message.WithFix(fmt.Errorf("the box is not sound, so the command was not started: %s", strings.Join(faults, "; ")),
			"see `agentbox doctor`, or try another --engine")
	}
	return append(f.evidence(), fmt.Sprintf("not root (uid %d)", f.UID), network, "no container engine's socket"), nil
}

// BoxFaults lists how f falls short of a box that agentbox would make. It goes
// by nothing that a box could have written, so no run can spoil the next.
func BoxFaults(f Facts) []string {
	if f.NoProc {
		return []string{"/proc is not mounted"}
	}
	var faults []string
	need := func(holds bool, fault string) {
		if !holds {
			faults = append(faults, fault)
		}
	}
	root, mounted := f.rootMount()
	need(f.UID != 0, "it runs as root")
	need(f.Capabilities == 0, "it has capabilities")
	need(f.NoNewPrivileges, "it can gain privileges")
	need(f.Seccomp || f.OnGVisor(), "it has no seccomp filter")
	need(len(f.Links) == 0, "it has a way out through "+strings.Join(f.Links, ", "))
	need(mounted && root.isOwnRoot(), "its root file system is the host's")
	for _, m := range f.Mounts {
		need(!m.isHostRoot(), m.hostRootReason())
	}
	return slices.Concat(faults, f.sharing("pid", "net", "ipc"), f.privileges(), f.sockets())
}
