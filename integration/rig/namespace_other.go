//go:build !linux

package rig

import (
	"errors"
	"syscall"
)

var errNotLinux = errors.New("not running on Linux")

func canIsolate() error                   { return errNotLinux }
func newNamespaces() *syscall.SysProcAttr { return nil }
func unshareNetwork() error               { return errNotLinux }
func unshareMounts() error                { return errNotLinux }
func mountSuite() error                   { return errNotLinux }
func overlayEtc(string) error             { return errNotLinux }
func bindPrivately(string, string) error  { return errNotLinux }
