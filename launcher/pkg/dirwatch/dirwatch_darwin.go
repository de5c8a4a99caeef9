package dirwatch

// Watcher watches nothing on macOS, where FSEvents needs cgo and kqueue a descriptor for each file.
type Watcher struct{}

// Add always fails, so the caller scans.
func (*Watcher) Add(*Listener, int, string) bool { return false }

// Drain has nothing to deliver.
func (*Watcher) Drain() {}

// Close has nothing to release.
func (*Watcher) Close() {}
