// Package idmap lets an unprivileged box work on a root caller's files. The
// owner of a mounted folder appears as the box's user, and nothing is chowned.
package idmap
