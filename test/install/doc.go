// Package install tests the ways to get the gateway, by the commands that the
// README and the manual give. It builds Caddy several times, so it runs only
// when asked:
//
//	TEST_BUILDS=true go test -timeout 30m ./test/install
package install
