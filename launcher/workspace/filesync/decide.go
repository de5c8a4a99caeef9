package filesync

// Change says how one side's file relates to the base, the last state that both sides agreed on.
type Change uint8

// The levels of change, from least to most.
const (
	Unchanged Change = iota
	// Touched has the base's content and permissions, with other times or another inode.
	Touched
	// Modified covers creation, removal, and a new content, kind or permission.
	Modified
)

// Comparison is all that Decide knows about a path.
type Comparison struct {
	Host, Replica Change
	// SameContent and SameTime compare the two sides with each other. Two absent files have both.
	SameContent, SameTime bool
	// HostWins is set where no change of the replica counts: on a read-only path, and before a run.
	HostWins bool
	// ReplicaWins is Class.ReplicaWins.
	ReplicaWins bool
}

// Action is what makes the two sides agree.
type Action uint8

// The actions.
const (
	// Accept makes the present state the base.
	Accept Action = iota
	// Import copies the host's version, or its absence, to the replica.
	Import
	// Export does the reverse, if the policy lets the change leave.
	Export
	// Merge combines both changes. If that is not clean, the host's version stays and the box's is held.
	Merge
)

// Decide is the three-way reconciliation: the side that changed more wins, and the host wins a tie that loses nothing.
func Decide(c Comparison) Action {
	switch {
	case c.Host == Unchanged && c.Replica == Unchanged:
		return Accept
	case c.SameContent && (c.SameTime || c.Host == Modified && c.Replica == Modified && !c.HostWins):
		return Accept
	case c.HostWins || c.Replica < Modified && c.Replica <= c.Host:
		return Import
	case c.Host < Modified || c.ReplicaWins:
		return Export
	}
	return Merge
}
