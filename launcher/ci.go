package launcher

import (
	"context"
	"os"

	"agentbox/launcher/actions"
	"agentbox/launcher/message"
)

// protectLocalActions protects, in a CI job, the Actions that a later step would run from the
// checkout with the job's secrets. agentbox's own source is one. They are found by their
// metadata files, which are then protected, and not from workflows, which an earlier box may have edited.
func (r *run) protectLocalActions(context.Context) error {
	if !message.InCI() {
		return nil
	}
	patterns := []string{".github/actions"} // a Docker Action needs no metadata file
	for _, root := range append([]string{r.profile.Workspace}, r.profile.WritableRoots...) {
		patterns = append(patterns, actions.FindPatterns(os.DirFS(root))...)
	}
	r.profile.Protect.Add = append(r.profile.Protect.Add, patterns...)
	return nil
}
