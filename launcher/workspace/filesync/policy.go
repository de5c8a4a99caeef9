package filesync

import (
	"agentbox/launcher/pkg/safefs"
)

// Policy says what may cross. Paths are relative to the root. Its methods are called concurrently.
type Policy interface {
	Classify(path string) Class
	// IsHidden is asked before any version of the host's enters the replica.
	// data is that version's content, or nil for a directory or a large file.
	IsHidden(path string, stat safefs.Stat, data []byte) bool
	// Review is asked before any change of the box's leaves the replica.
	Review(Delivery) Verdict
	// SetHidden is called during a run: before a path gets a placeholder, and after it has lost one.
	SetHidden(path string, hidden bool) error
	// Delivered hears of each file that was written to the host. replicaStat is of the box's version.
	Delivered(path string, hostStat, replicaStat safefs.Stat)
}

// Class is what a path's name alone decides.
type Class struct {
	// Excluded is not synchronized, as the box sees another mount there.
	Excluded bool
	// MountPoint marks an Excluded path that the replica has only an empty mount point at, unless the box has moved the mount away.
	MountPoint bool
	// AboveMount is a directory that may exist in the replica only to hold a mount point.
	AboveMount bool
	ReadOnly   bool
	// MountedFile is the source of a bind mount, which would not follow a rename.
	MountedFile bool
	// ReplicaWins replaces a file that has changed on both sides, for a tree that has no file of the user's.
	ReplicaWins bool
}

// Delivery is a change of the box's.
type Delivery struct {
	Path string
	// Before is the kind that the host has there, and After is nil for a removal.
	Before safefs.Kind
	After  *safefs.Content
	// GitDirs are the directories above Path that have a HEAD file, and so could be repositories.
	GitDirs []string
	// CompletesRepository marks a new HEAD beside files that were not reviewed as a repository's.
	CompletesRepository bool
}

// Verdict is the Policy's answer to a Delivery.
type Verdict struct {
	// Reason is set for a protected path, which is held unless it Passes, and is never merged.
	Reason string
	Passes bool
	// Group is the protected directory that the path lies in, or the path itself.
	Group string
}

func (v Verdict) holds() bool { return v.Reason != "" && !v.Passes }

// Unrestricted is the Policy that lets everything cross. Embed it to override a part.
type Unrestricted struct{}

// Classify implements Policy.
func (Unrestricted) Classify(string) Class { return Class{} }

// IsHidden implements Policy.
func (Unrestricted) IsHidden(string, safefs.Stat, []byte) bool { return false }

// Review implements Policy.
func (Unrestricted) Review(Delivery) Verdict { return Verdict{} }

// SetHidden implements Policy.
func (Unrestricted) SetHidden(string, bool) error { return nil }

// Delivered implements Policy.
func (Unrestricted) Delivered(string, safefs.Stat, safefs.Stat) {}

// Held is a change of the box's that does not reach the host.
type Held struct {
	Path, Group, Reason string
	// Protected needs the user's consent to be applied.
	Protected bool
	// Final means that the replica is about to lose this version, so the held copy is the only one.
	Final bool
}

// Quarantine keeps Held changes. Its methods are called concurrently.
type Quarantine interface {
	// Hold copies content, which is nil for a removal. It replaces the path's earlier item unless that was Final.
	Hold(held Held, content *safefs.Content) error
	// Withdraw drops the path's item unless that is Final.
	Withdraw(path string) error
	// Evict moves what cannot be copied, because of its size or its depth, out of the replica.
	Evict(held Held) error
}

// placeholderTime is the modification time of the empty file that the replica has for a hidden one.
// It marks the placeholder wherever the box moves it, so that it never reaches the host.
const placeholderTime = 1_000_002 * 1e9

const placeholderDirectoryPerm = 0o555

func newPlaceholder() *safefs.Content {
	return &safefs.Content{Stat: safefs.NewStat(safefs.File, 0o444, 0, placeholderTime)}
}

func isPlaceholder(stat safefs.Stat) bool {
	return stat.Kind() == safefs.File && stat.Size == 0 && stat.Modified == placeholderTime
}
