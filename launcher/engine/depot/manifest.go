package depot

import (
	"errors"
	"fmt"
	"path"
	"strconv"

	"agentbox/launcher/engine"
	"agentbox/launcher/fspath"
	"agentbox/launcher/pkg/safefs"
	"agentbox/launcher/plan"
)

// Manifest is a Plan's file system, arranged for a depot. Paths in the depot are relative to FilesDir.
type Manifest struct {
	// Mounts are the box's, parents first. Those that have a Source take it from the depot.
	Mounts []plan.Mount
	// MountPoints must exist before Mounts can be made, parents first.
	MountPoints []MountPoint
	// Programs are init and what it needs. The engine installs them, as the depot is init's binary too.
	Programs []Program

	volumes []*volume
	// maxAddedBytes is the Plan's limits.disk.
	maxAddedBytes int64
}

// MountPoint is an empty file or directory in the depot.
type MountPoint struct {
	Path  string
	IsDir bool
}

// Program is an executable file of the caller's, with its paths in the depot and in the box.
type Program struct{ Source, Path, Target string }

// syncMode says when a volume's changes cross.
type syncMode string

const (
	// static is only uploaded.
	static syncMode = ""
	// continuous crosses both ways during the run. It is for the user's files.
	continuous syncMode = "continuous"
	// whenGitIsIdle is downloaded during the run.
	whenGitIsIdle syncMode = "git"
	// atEnd is downloaded when the box has ended. It is for the box's own directories, which other runs may write too.
	atEnd syncMode = "end"
)

func chooseSyncMode(mount plan.Mount) syncMode {
	switch {
	case mount.Replicated, mount.Writable && mount.Source == mount.Target:
		return continuous
	case !mount.Writable:
		return static
	case mount.GitDir:
		return whenGitIsIdle
	}
	return atEnd
}

// volume is the copy of one mount's source. Those that are not static are stored, for Recover.
type volume struct {
	// Path is the copy's. That of a file that is not static has a directory to itself, and the Source's name.
	Path     safefs.Path `json:"path"`
	Source   safefs.Path `json:"source"`
	Target   safefs.Path `json:"target"`
	IsDir    bool        `json:"isDir"`
	Writable bool        `json:"writable"`
	Mode     syncMode    `json:"mode"`
	// Covered are the paths that other mounts replace or hide.
	Covered []safefs.Path `json:"covered"`

	// entries are those to upload, each directory before its contents.
	entries []entry
}

// entry is named relative to its volume's root.
type entry struct {
	name string
	stat safefs.Stat
}

// getRoot returns the directory that is synchronized, given the volume's Path, Source or Target.
func (v *volume) getRoot(location safefs.Path) string {
	if v.IsDir {
		return string(location)
	}
	return path.Dir(string(location))
}

// Arrange changes nothing on disk. A source that does not exist yet counts as a directory.
func Arrange(p *plan.Plan, layout engine.Layout) *Manifest {
	own := &volume{Path: OwnVolume, Target: plan.OwnDir}
	m := &Manifest{Mounts: []plan.Mount{{Kind: plan.Bind, Source: OwnVolume, Target: plan.OwnDir}}, MountPoints: []MountPoint{{OwnVolume, true}}}
	byTarget := map[string]*volume{}
	for i, mount := range layout.Mounts {
		var parent *volume
		if above, nested := layout.Parent(i); nested {
			parent = byTarget[above.Target]
		} else if fspath.Within(mount.Target, plan.OwnDir) {
			parent = own
		}
		isDir, err := layout.IsDir(mount)
		v := &volume{Source: safefs.Path(mount.Source), Target: safefs.Path(mount.Target), IsDir: isDir || err != nil, Writable: mount.Writable, Mode: chooseSyncMode(mount)}
		var point string
		if parent != nil {
			name, _ := safefs.Below(mount.Target, string(parent.Target))
			parent.Covered, point = append(parent.Covered, safefs.Path(name)), path.Join(string(parent.Path), name)
		}
		copyPath := strconv.Itoa(i)
		if !v.IsDir && v.Mode != static {
			copyPath = path.Join(copyPath, path.Base(mount.Source))
		}
		switch inOwn := fspath.Within(point, OwnVolume) && !mount.Writable && v.Mode == static; {
		case mount.Hides():
			continue // What is not sent needs no mask.
		case inOwn && p.IsPartOfInit(mount.Target):
			m.Programs = append(m.Programs, Program{mount.Source, point, mount.Target})
			continue
		case inOwn: // One mount does for all of these, and a kubelet is slow with each.
			copyPath = point
		default:
			if point != "" {
				m.MountPoints = append(m.MountPoints, MountPoint{point, v.IsDir})
			}
			if mount.Kind != plan.Scratch {
				mount.Source, m.MountPoints = copyPath, append(m.MountPoints, MountPoint{copyPath, v.IsDir})
			}
			m.Mounts = append(m.Mounts, mount)
		}
		if v.Path = safefs.Path(copyPath); mount.Kind != plan.Scratch {
			byTarget[mount.Target], m.volumes = v, append(m.volumes, v)
		}
	}
	return m
}

// Argv starts Command or RelayCommand in a container that has FilesDir at dir, given a Plan's Init.
func Argv(init []string, command, dir string) []string {
	return append(engine.Rebase(init, plan.OwnDir, path.Join(dir, OwnVolume)), command, dir)
}

// Pack lists the files to upload. A git object that is written later, while the box
// waits for a machine, is not among them, as nothing has checked it. It may keep files in dir.
func Pack(p *plan.Plan, dir string) (*Manifest, error) {
	layout := engine.Lay(p, dir)
	if err := errors.Join(layout.Write(), layout.MakeTargets(p)); err != nil {
		return nil, err
	}
	m := Arrange(p, layout)
	m.maxAddedBytes = p.Limits.Disk
	for _, v := range m.volumes {
		if err := v.listEntries(); err != nil {
			return nil, fmt.Errorf("cannot list what the box needs: %w", err)
		}
	}
	return m, nil
}

func (v *volume) listEntries() error {
	root, err := safefs.Open(v.getRoot(v.Source))
	if err != nil {
		return err
	}
	defer root.Close()
	if !v.IsDir {
		name := path.Base(string(v.Source))
		stat, err := root.Stat(name)
		v.entries = []entry{{name, stat}}
		return err
	}
	covered := v.findCovered()
	scan, err := root.Scan(safefs.Options{Stat: true, Skip: covered.includes})
	if err != nil {
		return err
	}
	v.entries = []entry{{".", scan.Dirs[0].Stat}}
	for _, dir := range scan.Dirs {
		for i, stat := range dir.Stats {
			if name := dir.Join(dir.Entries[i].Name); stat.Kind() > safefs.Special && !covered.includes(name, stat.ID) {
				v.entries = append(v.entries, entry{name, stat})
			}
		}
	}
	return nil
}

// coveredSet knows what other mounts cover by its path and by its identity, as a file system may have several names for it.
type coveredSet struct {
	paths map[string]bool
	ids   map[safefs.ID]bool
}

func (c coveredSet) includes(path string, id safefs.ID) bool { return c.paths[path] || c.ids[id] }

func (v *volume) findCovered() coveredSet {
	covered := coveredSet{map[string]bool{}, map[safefs.ID]bool{}}
	root, err := safefs.Open(v.getRoot(v.Source))
	if err == nil {
		defer root.Close()
	}
	for _, name := range v.Covered {
		if covered.paths[string(name)] = true; err != nil {
			continue // A pass then fails to open the root too.
		} else if stat, err := root.Stat(string(name)); err == nil {
			covered.ids[stat.ID] = true
		}
	}
	return covered
}
