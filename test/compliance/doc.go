// Package compliance covers the ground of the Open Responses compliance suite,
// through a real Caddy. See docs/compliance.md.
package compliance
