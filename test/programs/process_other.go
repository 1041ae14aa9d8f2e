//go:build !linux

package programs

import (
	"errors"
	"os/exec"
)

var errNotLinux = errors.New("only Linux has network namespaces")

// killAsGroup leaves the default, which kills the program but not its children.
func killAsGroup(*exec.Cmd) {}

func startInNamespace(*exec.Cmd) error { return errNotLinux }

func raiseLoopback() error { return errNotLinux }
