// Package dirwatch reports changes to the entries of open directories. Unlike a
// library that watches by path, it follows no link that a box has put on the way,
// and it says when a directory is not watched or events were lost.
package dirwatch

// Event is a change to the entry Name of the directory that was added as Dir.
type Event struct {
	Dir, Name string
	// IsDirectory is about the entry, and Removed is set if it was deleted.
	IsDirectory, Removed bool
	// Lost means that anything may have changed. The other fields are then empty.
	Lost bool
}

// Listener receives the events of its directories, one call at a time.
type Listener struct {
	Notify func(Event)

	watchCount int
}
