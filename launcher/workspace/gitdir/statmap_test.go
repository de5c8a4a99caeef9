package gitdir

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"agentbox/launcher/plan"
)

func readIdentity(path string) FileIdentity {
	var stat unix.Stat_t
	_ = unix.Lstat(path, &stat) // A missing file has the zero identity.
	return FileIdentity{uint32(stat.Ino), stat.Ctim.Nano()}
}

func mapToReplica(top string, path []byte, host FileIdentity) (FileIdentity, bool) {
	return readIdentity(top + "/../replica/" + string(path)), host == readIdentity(top+"/"+string(path))
}

// `git diff-files` lists the entries whose stat data does not match, which `git status` would rehash.
func TestGitInTheBoxTrustsTheReplicasStatData(t *testing.T) {
	isolate(t)
	const inReplica = "cd ../replica; export GIT_WORK_TREE=$PWD; "
	const setUp = `touch -t 202001010000 keys/a loose; git add keys loose; mkdir ../replica; cp -Rp keys loose ../replica; `
	for _, c := range []struct {
		name, setUp string
		options     Options
	}{
		{"patched in place", "", Options{}},
		{"version 4", "git update-index --index-version 4", Options{}},
		{"split", "git update-index --split-index", Options{}},
		{"encoded again", "echo token >.env; git add .env", Options{IsHidden: isEnvFile}},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newRepository(t, t.TempDir(), setUp+c.setUp)
			hostIndex := w.host("cksum .git/index")
			w.prepare(c.options, mapToReplica)
			w.expect(w.box(inReplica+"git diff-files --name-only; git fsck --no-dangling"), "")
			w.expect(w.host("cksum .git/index"), hostIndex)
			changed := readIdentity(w.dir + "/replica/loose").Changed
			w.expect(w.box("git ls-files --debug loose | grep ctime"), fmt.Sprintf("ctime: %d:%d", changed/1e9, changed%1e9))

			w.host("echo new >new; touch -t 202001010000 new; git add new; cp -p new ../replica")
			w.reconcile()
			w.expect(w.box(inReplica+"git ls-files new; git diff-files --name-only"), "new")
			// The size and mtime stay, so only the inode and ctime show this change.
			w.expect(w.box(inReplica+"echo SECRET >edit; touch -r loose edit; mv edit loose; git diff --name-only"), "loose")
		})
	}
	w := newRepository(t, t.TempDir(), setUp).prepare(Options{}, nil)
	w.expect(w.box(inReplica+"git diff-files --name-only"), "keys/a loose")
	w = newRepository(t, t.TempDir(), setUp+"cp -p loose copy; mv copy loose").prepare(Options{}, mapToReplica)
	w.expect(w.box(inReplica+"git diff-files --name-only"), "loose")
}

func TestEntriesGetTheBoxsOwner(t *testing.T) {
	isolate(t)
	w := newWorld(t, t.TempDir(), Options{User: plan.User{UID: 4242, GID: 4343}})
	w.host("git add loose")
	w.expect(w.box("git fsck --no-dangling"), "")
	w.reconcile()
	w.expect(w.box("git ls-files --debug | grep uid"), "uid: 4242 gid: 4343 uid: 4242 gid: 4343")
}
