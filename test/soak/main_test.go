package soak

import (
	"strings"
	"testing"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	kib = 1 << 10
	mib = 1 << 20
)

const plainReply = `{"choices":[{"message":{"content":"ok"},"finish_reason":"stop"}]}`

func letters(n int) string { return strings.Repeat("a", n) }
