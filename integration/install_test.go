package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"agentbox/integration/mockmodel"
	"agentbox/integration/rig"
)

func TestInstalledBuildsRunTheMainJob(t *testing.T) {
	t.Parallel()
	rig.Program(t, "dpkg")
	rig.Program(t, "rpmbuild")
	dir := rig.SharedDir(t, "installed", rig.Root)
	// The origin is made from the working tree, so that uncommitted changes are tested too.
	install := exec.Command("sh", "-euc", `
		export GIT_CONFIG_GLOBAL=/dev/null
		chmod 755 .
		git init -q --bare origin.git
		git --git-dir origin.git --work-tree "$0" add -A
		git --git-dir origin.git --work-tree "$0" -c user.name=test -c user.email=test@example.com commit -qm source
		git clone -q "file://$PWD/origin.git" clone
		GOBIN=$PWD/go/bin go -C clone install ./cmd/agentbox
		make -C clone dist DIST_GO=local DIST="$PWD/dist" VERSION=1.2.3 TARGETS="linux-$(go env GOARCH)"
		rm -rf origin.git clone

		(cd dist && sha256sum -c SHA256SUMS)
		mkdir -p deb/var/lib/dpkg
		dpkg --root "$PWD/deb" --log /dev/null --force-bad-path --install dist/*.deb
		test "$(deb/usr/bin/agentbox --version)" = "agentbox version 1.2.3"
		test -s deb/usr/share/man/man1/agentbox-run.1
		bash -n deb/usr/share/bash-completion/completions/agentbox
		rpm --dbpath "$PWD/rpm" -qlp dist/*.rpm | grep -x /usr/bin/agentbox
		tar -xOf dist/*.tar.gz --wildcards '*/bin/agentbox' | cmp - deb/usr/bin/agentbox`, rig.Repository())
	install.Dir, install.Env = dir, append(os.Environ(), "TMPDIR="+dir)
	if output, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}

	for _, binary := range []string{"go/bin/agentbox", "deb/usr/bin/agentbox"} {
		m := rig.New(t)
		model := withModel(t, m, "api.anthropic.com", mockmodel.Step{Shell: "agentbox boundary && echo fixed > result"})
		m.InitGit()
		m.Command(filepath.Join(dir, binary), "run", "--bypass", "-p", "fix the failing test").Env("ANTHROPIC_API_KEY=" + modelKey).Run().
			ExpectStatus(0).ExpectStdoutLines(mockmodel.Done)
		expectOnlyCredential(t, model, modelKey)
		if m.Read("result") != "fixed\n" {
			t.Errorf("%s: the agent's edit is missing", binary)
		}
	}
}
