package launcher

import (
	"fmt"
	"slices"
	"strings"

	"agentbox/launcher/boundary"
	"agentbox/launcher/message"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

// checkNeedsNoBox refuses what only a box can enforce, rather than ignore it.
func checkNeedsNoBox(profile *profiles.Resolved) error {
	// A config's image is another matter: it may be the container that we are in.
	byFlag := func(key string) bool { return profile.Origin(key).Layer == profiles.LayerFlag }
	var asked []string
	for setting, set := range map[string]bool{
		"network: off": profile.Network.Off, "network.deny": len(profile.Network.Deny) > 0,
		"hideRoots": len(profile.HideRoots) > 0, "privateRoots": len(profile.PrivateRoots) > 0,
		"readOnlyWorkspace": profile.ReadOnlyWorkspace,
		"--image":           byFlag("image") && profile.Image != plan.ImageHost, "--runtime": byFlag("runtime"),
		"a narrower allowlist than the default": !profile.Network.Off && narrowsNetwork(profile) && !egressIsConfined(),
	} {
		if set {
			asked = append(asked, setting)
		}
	}
	if len(asked) == 0 {
		return nil
	}
	slices.Sort(asked)
	return message.WithFix(fmt.Errorf("the host engine makes no box, so it cannot enforce %s", strings.Join(asked, ", ")),
		"leave out `--engine host`, or take that out of the profile or the flags")
}

// narrowsNetwork is true for `strict` and `allow: []`, which do without the default profile's remotes.
func narrowsNetwork(profile *profiles.Resolved) bool {
	return !profile.Network.Model || profile.Origin("network.remotes").Layer != profiles.LayerBuiltIn
}

// egressIsConfined reports whether the container around us answers for the network, as a generated dev container does.
func egressIsConfined() bool {
	facts, err := boundary.Measure()
	verdict := boundary.Judge(facts)
	return err == nil && verdict.Recognised && verdict.Egress != boundary.EgressOpen
}
