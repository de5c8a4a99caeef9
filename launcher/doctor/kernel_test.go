package doctor

import (
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"agentbox/launcher/plan"
)

// The files are written from the kernel's documentation, for
// systems that the suite cannot boot.
func TestKernelSettings(t *testing.T) {
	const restricted = "proc/sys/kernel/apparmor_restrict_unprivileged_userns=1"
	armor := func(uid int, binary string) func(fs.FS) Finding {
		return func(system fs.FS) Finding {
			return appArmor(system, plan.Host{UID: uid, Binary: plan.Binary{Path: binary}})
		}
	}
	for _, tc := range []struct {
		check  func(fs.FS) Finding
		files  string
		status Status
		text   string
	}{
		{armor(1000, "/home/a/go/bin/agentbox"), restricted, Note, `sudo install "/home/a/go/bin/agentbox"`},
		{armor(1000, profiledPath), restricted, Note, "fix: agentbox doctor --apparmor"},
		{armor(1000, profiledPath), restricted + ",proc/self/attr/apparmor/current=agentbox (unconfined)", OK, "profile allows"},
		{armor(0, profiledPath), restricted, OK, "does not restrict"},
		{seLinux, "sys/fs/selinux/enforce=1", Note, "ausearch"},
		{seLinux, "sys/fs/selinux/enforce=0", OK, "not enforcing"},
	} {
		system := fstest.MapFS{}
		for file := range strings.SplitSeq(tc.files, ",") {
			name, content, _ := strings.Cut(file, "=")
			system[name] = &fstest.MapFile{Data: []byte(content + "\n")}
		}
		report := Report{Findings: []Finding{tc.check(system)}}
		if f := report.Findings[0]; f.Status != tc.status || (f.Fix == "") != (f.Status == OK) || !strings.Contains(report.String(), tc.text) {
			t.Errorf("%s: want %s with %q, got\n%s", tc.files, tc.status, tc.text, report)
		}
	}
}

func TestProfileIsForThePathThatTheFixInstalls(t *testing.T) {
	if !strings.Contains(AppArmorProfile, `"`+profiledPath+`"`) {
		t.Error(AppArmorProfile)
	}
}
