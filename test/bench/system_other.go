//go:build !linux

package main

import (
	"errors"
	"os/exec"
	"time"
)

var errNeedsLinux = errors.New("pinning a process and reading its CPU time need Linux")

func reserveCore() (int, error)            { return 0, errNeedsLinux }
func startOn(int, *exec.Cmd) error         { return errNeedsLinux }
func cpuTime([]int) (time.Duration, error) { return 0, errNeedsLinux }
func residentBytes([]int) int64            { return 0 }
