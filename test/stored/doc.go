// Package stored tests stored responses, conversations and background runs from
// outside: through a real Caddy, on each store.
package stored
