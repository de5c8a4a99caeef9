package gitdir

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// Both sides commit to, rewind and delete branches, with passes in between.
// What each side last had must still be reachable on the host.
func TestNoCommitIsLostInAnyInterleaving(t *testing.T) {
	isolate(t)
	for name, value := range map[string]string{"rapid.checks": "25", "rapid.seed": "1", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			_ = f.Value.Set(value)
		}
	}
	rapid.Check(t, func(rt *rapid.T) {
		w := newWorld(rt, t.TempDir(), Options{})
		// The host's commits are safe from the box until the host itself drops some.
		var hostMade []string
		for step := range rapid.IntRange(4, 14).Draw(rt, "steps") {
			ref := "refs/heads/" + rapid.SampledFrom([]string{"main", "a", "a", "b"}).Draw(rt, "branch")
			commit := fmt.Sprintf("id=$(git commit-tree -m %d -p $(git rev-parse -q --verify %s || git rev-parse HEAD) HEAD^{tree}); git update-ref %[2]s $id; echo $id", step, ref)
			drop := "git update-ref " + ref + " $(git rev-list --max-parents=0 HEAD)"
			if ref != "refs/heads/main" && rapid.Bool().Draw(rt, "delete") {
				drop = "git update-ref -d " + ref
			}
			switch rapid.SampledFrom([]string{"box commits", "box commits", "host commits", "box drops", "host drops", "box packs"}).Draw(rt, "action") {
			case "box commits":
				w.box(commit)
			case "host commits":
				hostMade = append(hostMade, w.host(commit))
			case "box drops":
				w.box(drop)
			case "host drops":
				w.host(drop)
				hostMade = nil
			default:
				w.box("git pack-refs --all")
			}
			if rapid.Bool().Draw(rt, "pass") {
				w.check(w.private.members[0].reconcile(t.Context(), true))
			}
		}
		base, box := w.private.members[0].base, Refs{}
		for pair := range slices.Chunk(strings.Fields(w.box("git for-each-ref --format='%(refname) %(objectname)'")), 2) {
			box[pair[0]] = pair[1]
		}
		wanted := append(hostMade, strings.Fields(w.host("git rev-parse --branches"))...)
		mine := w.private.members[0].Summary.Refs
		wanted = slices.DeleteFunc(wanted, func(id string) bool {
			return !slices.Contains(hostMade, id) && slices.ContainsFunc(mine, func(c RefChange) bool { return c.New == id })
		})
		for name, id := range box {
			if id != base[name] {
				wanted = append(wanted, id)
			}
		}
		summary := w.settle()
		if again := w.settle(); fmt.Sprint(again) != fmt.Sprint(summary) {
			rt.Fatalf("settling again gave %v, after %v", again, summary)
		}
		reachable := w.host("git rev-list --all; git fsck --no-dangling")
		for _, id := range wanted {
			if !strings.Contains(reachable, id) {
				rt.Fatalf("%s is lost\n%+v", w.host("git log -1 --format=%s "+id), summary)
			}
		}
	})
}
