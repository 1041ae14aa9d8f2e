// Package amount reads the sizes and counts in a Caddyfile.
package amount

import (
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Option is a Caddyfile dispenser whose cursor is on an option's name.
type Option interface {
	Val() string
	RemainingArgs() []string
	Errf(format string, args ...any) error
}

// maxSize leaves room for the multiples of a limit that are computed from it.
const maxSize = math.MaxInt64 / 16

// Size reads a number of bytes above zero, whose unit may be a word of its own.
func Size(d Option) (int64, error) {
	name, text := d.Val(), strings.Join(d.RemainingArgs(), " ")
	if size, err := humanize.ParseBytes(text); err == nil && size > 0 && size <= maxSize {
		return int64(size), nil
	}
	return 0, d.Errf("%s must be a size above zero, such as 64MiB, not %q", name, text)
}

// Count reads a whole number above zero that fits an int on any machine.
func Count(d Option) (int64, error) {
	name, text := d.Val(), strings.Join(d.RemainingArgs(), " ")
	if n, err := strconv.ParseInt(text, 10, 32); err == nil && n > 0 {
		return n, nil
	}
	return 0, d.Errf("%s must be a whole number above zero, not %q", name, text)
}
