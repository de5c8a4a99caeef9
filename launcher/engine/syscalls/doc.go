// Package syscalls runs a prepared list of system calls in a forked child.
//
// A Go program has threads, so it can neither enter a user namespace nor drop
// privileges for good. A forked child has one thread but may not touch the Go
// runtime. So the parent works everything out first, and the child only walks
// the list: it stops at the first failure, and the parent learns which it was.
package syscalls
