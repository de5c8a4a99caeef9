package profiles

import (
	"slices"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
)

func TestWhereRelativePathsStart(t *testing.T) {
	f := newFixture(t)
	f.mkdir("work/app/sub", "home/config/own", "work/app/sub/flag")
	f.write(userFile, "readableRoots: [own]\nhideRoots: [user]\nprivateRoots: [cache]")
	f.write(projectFile, "hideRoots: [top]")
	f.write("work/app/sub/"+ProjectFile, "hideRoots: [near]")
	f.write("work/"+ProjectFile, "hideRoots: [outside-the-repository]")
	f.write("home/once.yaml", "hideRoots: [once]")
	f.link("shortcut", "work/app/sub")
	f.cwd = f.path("shortcut")

	r := f.load(Flags{Profile: "~/once.yaml", Readable: []string{"flag/"}, Hide: []string{f.path("shortcut/*.key")}})
	equal(t, r.Workspace, f.path("work/app/sub"))
	f.expectValues(r, "readableRoots", "ROOT/home/config/own", "ROOT/work/app/sub/flag")
	f.expectValues(r, "privateRoots", "ROOT/work/app/sub/cache")
	f.expectValues(r, "hideRoots", "ROOT/work/app/sub/user", "ROOT/work/app/top", "ROOT/work/app/sub/near",
		"ROOT/work/app/sub/once", "ROOT/home/once", "ROOT/work/app/sub/*.key")
}

func TestHiddenPathsAreReadAsPeopleMeanThem(t *testing.T) {
	f := newFixture(t)
	for entry, want := range map[string][]string{
		"*.pem":        {"ROOT/work/app/**/*.pem"},
		"./*.pem":      {"ROOT/work/app/*.pem"},
		"/no-such/key": {"/no-such/key", "ROOT/work/app/no-such/key"},
		"/usr/key":     {"/usr/key"},
		"a, b,":        {"ROOT/work/app/a, b,", "ROOT/work/app/a", "ROOT/work/app/b"},
	} {
		f.expectValues(f.load(Flags{Hide: []string{entry}}), "hideRoots", want...)
	}
}

func TestANestedRepositoryKeepsTheRestrictionsAboveIt(t *testing.T) {
	f := newFixture(t)
	f.write(projectFile, "network: off")
	f.mkdir("work/app/sub/.git")
	f.cwd = f.path("work/app/sub")
	equal(t, f.load(Flags{}).Network.Off, true)
}

func TestGlobCharactersInRealNames(t *testing.T) {
	f := newFixture(t)
	const workspace = `work/[old] {a,b}*\`
	f.mkdir(workspace + "/app/[id]")
	f.cwd = f.path(workspace)
	r := f.load(Flags{Hide: []string{"secrets", "**/*.pem", "app/[id]/*.key", "[xy].txt"}})
	for path, want := range map[string]bool{
		workspace + "/secrets":        true,
		workspace + "/deep/a.pem":     true,
		workspace + "/app/[id]/a.key": true,
		workspace + "/x.txt":          true,
		workspace + "/app/[id]/a.ts":  false,
		"work/o a/secrets":            false,
	} {
		hidden := slices.ContainsFunc(r.HideRoots, func(glob string) bool { return doublestar.MatchUnvalidated(glob, f.path(path)) })
		if hidden != want {
			t.Errorf("%s: hidden is %v with %q", path, hidden, r.HideRoots)
		}
	}
}

func TestARepointedLinkVoidsTrust(t *testing.T) {
	for _, config := range []string{"writableRoots: [link]", "sharedRoots: [link]", "readableRoots: [link/.]", "privateRoots: [link]", "credentials: [{file: link/key, host: a.io}]"} {
		f := newFixture(t)
		f.write(projectFile, config)
		f.link("work/app/link", "work/lib")
		f.refused(Flags{}, "ROOT/work/lib")
		f.trust()
		f.load(Flags{})
		f.link("work/app/link", "home/notes")
		f.refused(Flags{}, "ROOT/home/notes")
	}
}

func TestAPlantedLinkWidensNoOtherLayer(t *testing.T) {
	f := newFixture(t)
	f.link("work/app/data", "home")
	f.link("work/lib/docs", "home/notes")
	f.link("home/shortcut", "work/app/data")
	f.refused(Flags{Writable: []string{"data"}}, "ROOT/work/app/data is a symbolic link", "leads to ROOT/home")
	f.refused(Flags{Shared: []string{"data"}}, "ROOT/work/app/data is a symbolic link")
	f.refused(Flags{Shared: []string{"../lib"}, Readable: []string{"../lib/docs"}}, "ROOT/work/lib/docs is a symbolic link")
	f.refused(Flags{Readable: []string{"~/shortcut/notes"}}, "ROOT/work/app/data is a symbolic link")
	f.refused(Flags{Writable: []string{"../lib"}, Readable: []string{"../lib/docs"}}, "ROOT/work/lib/docs is a symbolic link")
	f.expectValues(f.load(Flags{Readable: []string{"../lib/docs"}}), "readableRoots", "ROOT/home/notes")

	f.write(userFile, "privateRoots: [data, node_modules]")
	f.expectValues(f.load(Flags{}), "privateRoots", "ROOT/work/app/node_modules")

	f.write(userFile, "readableRoots: [ROOT/work/app/data]")
	f.write(projectFile, "readableRoots: [data]")
	f.refused(Flags{}, "config.yaml:1:", "is a symbolic link")
}

func TestRootsInsideTheProjectMoveToTheWorktree(t *testing.T) {
	f := newFixture(t)
	f.mkdir("work/app/db", "work/app/data", "worktree/db", "worktree/data")
	r := f.load(Flags{Shared: []string{"db", "../lib"}, Readable: []string{"data"}})
	r.Move(f.path("work/app"), f.path("worktree"))
	equal(t, r.SharedRoots, []string{f.path("worktree/db"), f.path("work/lib")})
	equal(t, r.ReadableRoots, []string{f.path("worktree/data")})
}

func TestALoopOfLinks(t *testing.T) {
	f := newFixture(t)
	f.link("home/loop", "home/loop")
	f.refused(Flags{Readable: []string{"~/loop"}}, "a loop of symbolic links")
}

func TestACredentialsCommandIsOutOfTheBoxsReach(t *testing.T) {
	f := newFixture(t)
	f.link("home/token", "work/app/token.sh")
	for _, command := range []string{"./token.sh", "sh, ROOT/work/app/token.sh", "ROOT/home/token"} {
		f.write(userFile, "credentials: [{host: a.io, command: ["+command+"]}]")
		f.refused(Flags{}, "the command runs on the host")
	}
	f.write(userFile, "agents: {claude: {credential: {host: a.io, command: [./token.sh]}}}")
	f.refused(Flags{}, "the command runs on the host")
	f.write(userFile, "credentials: [{host: a.io, command: [ROOT/work/lib/token.sh, team/key]}]")
	f.load(Flags{})
	f.refused(Flags{Writable: []string{"../lib"}}, "the command runs on the host")
}
