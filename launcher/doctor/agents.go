package doctor

import (
	"os/exec"

	"agentbox/launcher/agents"
	"agentbox/launcher/gateway"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

// agentFindings covers the profile's agent, the others that are installed, and
// the profile's own credentials.
func agentFindings(profile *profiles.Resolved, host plan.Host) []Finding {
	var findings []Finding
	for _, name := range agents.Names(&profile.Profile) {
		adapter, command, err := agents.Choose(&profile.Profile, []string{name})
		if err != nil {
			findings = append(findings, finding(name, "", err, Note))
			continue
		}
		if path, err := exec.LookPath(command[0]); err == nil {
			findings = append(findings, Finding{Topic: name, Status: OK, Detail: path})
		} else if name == profile.Agent {
			findings = append(findings, Finding{name, Note, command[0] + " is not on PATH", "install it, or use an --image that has it"})
		} else {
			continue
		}
		source, err := adapter.CredentialSource(profile, host)
		findings = append(findings, finding(name+" credential", "from "+source, err, Note))
	}
	for _, credential := range profile.Credentials {
		_, err := gateway.FromProfile(credential, profile.AllWritableRoots())
		findings = append(findings, finding("credential", "for "+credential.Host.String(), err, Problem))
	}
	return findings
}
