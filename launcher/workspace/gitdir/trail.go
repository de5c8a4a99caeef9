package gitdir

import "slices"

// Trail is a series of moves of refs, oldest first.
type Trail []RefChange

// TrailOf is the box's moves in one repository.
func (s Summary) TrailOf(repo *Repo) Trail {
	for _, summary := range s.Repos {
		if string(summary.Top) == repo.Top {
			return summary.Refs
		}
	}
	return nil
}

// Reversed leads back to where the trail began.
func (t Trail) Reversed() Trail {
	var back Trail
	for _, step := range slices.Backward(t) {
		back = append(back, RefChange{Name: step.Name, Old: step.New, New: step.Old})
	}
	return back
}

// Follow works out where the trail takes each ref from where it is now. One that
// someone else has moved is not on the trail, and unless forced is left short of its end.
func (t Trail) Follow(refs Refs, force bool) (changes []RefChange, left []string) {
	var names []string
	at, goal := map[string]string{}, map[string]string{}
	for _, step := range t {
		if _, seen := goal[step.Name]; !seen {
			names, at[step.Name] = append(names, step.Name), refs[step.Name]
		}
		if goal[step.Name] = step.New; at[step.Name] == step.Old {
			at[step.Name] = step.New
		}
	}
	for _, name := range names {
		// Deleting a ref deletes its reflog, which would be all that holds later commits.
		if force && goal[name] != "" {
			at[name] = goal[name]
		}
		if at[name] != goal[name] {
			left = append(left, name)
		}
		if at[name] != refs[name] {
			changes = append(changes, RefChange{Name: name, Old: refs[name], New: at[name]})
		}
	}
	return changes, left
}

// CommitBefore is what HEAD would stand for if the trail were taken back.
func (t Trail) CommitBefore(refs Refs) string {
	changes, _ := t.Reversed().Follow(refs, false)
	return refs.after(changes).Commit()
}
