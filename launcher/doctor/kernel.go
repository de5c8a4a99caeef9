package doctor

import (
	_ "embed"
	"fmt"
	"io/fs"
	"strings"

	"agentbox/launcher/engine/cgroup"
	"agentbox/launcher/plan"
	"agentbox/profiles"
)

// AppArmorProfile lifts Ubuntu's restriction of user namespaces for the program
// at profiledPath. Only root can replace that, so no other program gains by it.
//
//go:embed apparmor.profile
var AppArmorProfile string

const profiledPath = "/usr/local/bin/agentbox"

// setting gives "" for a file that this kernel does not have.
func setting(system fs.FS, path string) string {
	text, _ := fs.ReadFile(system, path)
	return strings.TrimSpace(string(text))
}

func appArmor(system fs.FS, host plan.Host) Finding {
	const topic = "AppArmor"
	switch {
	case setting(system, "proc/sys/kernel/apparmor_restrict_unprivileged_userns") != "1" || host.UID == 0:
		return Finding{Topic: topic, Status: OK, Detail: "it does not restrict your user namespaces"}
	case strings.HasPrefix(setting(system, "proc/self/attr/apparmor/current"), "agentbox "):
		return Finding{Topic: topic, Status: OK, Detail: "agentbox's profile allows it user namespaces"}
	}
	fix := "agentbox doctor --apparmor | sudo tee /etc/apparmor.d/agentbox && sudo apparmor_parser -r /etc/apparmor.d/agentbox"
	if host.Binary.Path != profiledPath {
		fix = fmt.Sprintf("sudo install %q %s && %s, and use that copy", host.Binary.Path, profiledPath, fix)
	}
	return Finding{topic, Note, "Ubuntu's kernel.apparmor_restrict_unprivileged_userns denies the native engine its user namespace", fix}
}

func seLinux(system fs.FS) Finding {
	const topic = "SELinux"
	if setting(system, "sys/fs/selinux/enforce") != "1" {
		return Finding{Topic: topic, Status: OK, Detail: "not enforcing"}
	}
	return Finding{topic, Note, "enforcing; boxes run without a container label, so that none of your files is relabelled",
		"if a mount is denied all the same, `sudo ausearch -m avc -ts recent` names the rule"}
}

// cgroups matters to the native engine alone: a daemon applies limits itself.
func cgroups() Finding {
	return finding("cgroup limits", "the native engine can limit memory and CPUs", cgroup.Check(profiles.Limits{Memory: 1, CPUs: 1}), Note)
}
