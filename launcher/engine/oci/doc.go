// Package oci turns a Plan into an OCI runtime spec: every namespace, no
// capabilities, no new privileges, and moby's default seccomp profile.
package oci
