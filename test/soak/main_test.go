package soak

import (
	"runtime/debug"
	"slices"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	kib = 1 << 10
	mib = 1 << 20
)

func underRaceDetector() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
