// Package soak holds the tests that put a real Caddy under load, faults and a
// memory cap. The soak's short form runs by default; the full form takes some
// minutes:
//
//	go test ./test/soak -run TestSoak -timeout 1h -v -full
package soak
