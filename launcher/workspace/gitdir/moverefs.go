package gitdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// RefChange is one move of HEAD or a ref. An empty value means that it does not exist.
type RefChange struct {
	Name string `json:"name"`
	Old  string `json:"old,omitempty"`
	New  string `json:"new,omitempty"`
	// Rewritten marks a move that leaves commits behind. Saved is the ref that holds them.
	Rewritten bool   `json:"rewritten,omitempty"`
	Saved     string `json:"saved,omitempty"`
}

// MoveRefs moves each ref from Old to New, with why in the reflog. It fails if
// one is no longer at Old. All but HEAD move together or not at all.
func (r *Repo) MoveRefs(ctx context.Context, why string, changes []RefChange) error {
	var script strings.Builder
	none := strings.Repeat("00", r.hash().Size())
	for _, c := range changes {
		if c.Name != head {
			fmt.Fprintf(&script, "update %s\x00%s\x00%s\x00", c.Name, cmp.Or(c.New, none), cmp.Or(c.Old, none))
		}
	}
	if script.Len() > 0 {
		// Without the closing "commit", as when this process dies, git changes nothing.
		if _, err := r.Git(ctx, "start\x00"+script.String()+"commit\x00", "update-ref", "--no-deref", "--create-reflog", "-m", why, "-z", "--stdin"); err != nil {
			return err
		}
	}
	if i := slices.IndexFunc(changes, func(c RefChange) bool { return c.Name == head }); i >= 0 {
		return r.moveHead(ctx, why, changes[i])
	}
	return nil
}

func (r *Repo) moveHead(ctx context.Context, why string, change RefChange) error {
	now, err := r.Refs(ctx)
	if err != nil {
		return err
	}
	if now[head] != change.Old {
		return errors.New("HEAD has moved meanwhile")
	}
	if branch, found := strings.CutPrefix(change.New, symbolic); found {
		_, err = r.Git(ctx, "", "symbolic-ref", "-m", why, head, branch)
	} else {
		_, err = r.Git(ctx, "", "update-ref", "--no-deref", "-m", why, head, change.New)
	}
	return err
}
