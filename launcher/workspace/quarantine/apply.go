package quarantine

import (
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"agentbox/launcher/disk"
	"agentbox/launcher/message"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/workspace/journal"
)

// Displace moves a file or a directory of the user's out of the tree, and lists it as Kept.
func (s *Store) Displace(root *safefs.Root, name, reason string) error {
	stat, err := root.Stat(name)
	if err != nil {
		return err
	} else if stat.Kind() == safefs.File || stat.Kind() == safefs.Link {
		if err := s.preserve(root, name, reason); err != nil {
			return err
		}
		return root.Remove(name)
	}
	item := Item{Root: safefs.Path(root.Path), Path: safefs.Path(name), Reason: reason, State: Kept}
	return s.add(item, func(stored string) error {
		if err := root.Move(name, s.root, stored); !errors.Is(err, unix.EXDEV) {
			return errors.Join(err, disk.SyncDir(s.dir))
		}
		// A tree on another file system stays there, under a name that nothing runs.
		aside := ".agentbox-held-" + strings.ToLower(rand.Text()[:8])
		item.Number, _ = strconv.Atoi(stored)
		item.Location = safefs.Path(root.Abs(aside))
		if err := disk.SaveDurably(s.descriptionPath(item.Number), item); err != nil {
			return err
		}
		return root.Move(name, root, aside)
	})
}

func (s *Store) preserve(root *safefs.Root, name, reason string) error {
	return s.add(Item{Root: safefs.Path(root.Path), Path: safefs.Path(name), Reason: reason, State: Kept}, func(stored string) error {
		return errors.Join(journal.LinkOrCopy(root, name, s.root, stored), disk.SyncDir(s.dir))
	})
}

// Apply makes the held changes. What they replace is Kept in turn. It changes nothing if one of the files is in use.
func (s *Store) Apply(items []Item) error {
	roots := map[safefs.Path]*safefs.Root{}
	for _, item := range items {
		if roots[item.Root] == nil {
			root, err := safefs.Open(string(item.Root))
			if err != nil {
				return err
			}
			defer root.Close()
			roots[item.Root] = root
		}
		if roots[item.Root].IsOpenForWriting(string(item.Path)) {
			return message.WithFix(fmt.Errorf("cannot put %q in place: %w", item.Path, safefs.ErrInUse), "stop that process, and apply again")
		}
	}
	for _, item := range items {
		if err := s.applyItem(roots[item.Root], item); err != nil {
			return fmt.Errorf("cannot put %q in place: %w", item.Path, err)
		}
	}
	return nil
}

const replacedReason = "replaced by agentbox apply"

func (s *Store) applyItem(root *safefs.Root, item Item) error {
	content, err := Read(item)
	if err != nil {
		return err
	}
	defer content.Close()
	if content != nil {
		err = s.makeRoom(root, string(item.Path))
	}
	if before, _ := root.Stat(string(item.Path)); err == nil && (content != nil || before.Kind() != 0 && before.Kind() != safefs.Directory) {
		err = s.replace(root, journal.Change{Path: string(item.Path), Before: before, After: content})
	}
	if err != nil {
		return err
	}
	item.State = Applied
	return disk.SaveDurably(s.descriptionPath(item.Number), item)
}

// makeRoom leaves directories above name, and no directory at it.
func (s *Store) makeRoom(root *safefs.Root, name string) error {
	for _, at := range slices.Backward(slices.Collect(safefs.Upwards(name))) {
		stat, _ := root.Stat(at)
		isFile := stat.Kind() == safefs.File || stat.Kind() == safefs.Link
		if at == name && isFile || at != name && stat.Kind() == safefs.Directory {
			continue
		}
		var err error
		if stat.Kind() != 0 {
			err = s.Displace(root, at, replacedReason)
		}
		if err == nil && at != name {
			err = errors.Join(root.Mkdir(at), setOwner(root, at))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func setOwner(root *safefs.Root, name string) error {
	if owner := journal.OwnerOf(root.Path); owner != nil {
		return root.Chown(name, owner.UID, owner.GID)
	}
	return nil
}

func (s *Store) replace(root *safefs.Root, change journal.Change) error {
	dir, err := root.Sub(path.Dir(change.Path))
	if err != nil {
		return err
	}
	defer dir.Close()
	if change.Before.Kind() != 0 {
		if err := s.preserve(root, change.Path, replacedReason); err != nil {
			return err
		}
	}
	if err := journal.Apply(dir, []journal.Change{change}, nil)[0].Err; err != nil || change.After == nil {
		return err
	}
	if change.Before.Kind() == 0 {
		err = setOwner(root, change.Path)
	}
	return errors.Join(err, disk.Sync(root.Abs(change.Path))) // An applied item can be pruned.
}
