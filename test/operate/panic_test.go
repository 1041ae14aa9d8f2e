package operate

import (
	"bytes"
	"context"
	"net/http"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/continuation"
	. "github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

const tripwire = "a word that the store cannot bear"

func init() { caddy.RegisterModule(brittleStore{}) }

// brittleStore is a plugin's store that keeps nothing, and panics on the tripwire.
type brittleStore struct{}

func (brittleStore) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.responses_gateway.store.brittle", New: func() caddy.Module { return new(brittleStore) }}
}

func (brittleStore) UnmarshalCaddyfile(*caddyfile.Dispenser) error { return nil }

func (s brittleStore) Open(name string) (*continuation.Store, error) {
	return continuation.New(name, s, continuation.Limits{})
}

func (brittleStore) Shared() bool { return false }

func (brittleStore) Close() error { return nil }

func (brittleStore) Read(_ context.Context, cursors []continuation.Cursor) ([][][]byte, error) {
	return make([][][]byte, len(cursors)), nil
}

func (brittleStore) Write(_ context.Context, w continuation.Write) (bool, error) {
	if bytes.Contains(bytes.Join(w.Records, nil), []byte(tripwire)) {
		panic(tripwire)
	}
	return true, nil
}

func TestPanicFailsOneRequestAndQuotesNothing(t *testing.T) {
	t.Parallel()
	up := NewUpstream(t)
	gw := Gateway(t, "upstream "+up.URL+"\nstore brittle", Panicking)

	gw.Send(t, false, M{"input": tripwire}).WantError(t, http.StatusInternalServerError, "server_error", "")
	Equal(t, "the next request", gw.Create(t, hello).Status, "completed")

	up.Queue(Reply{Text: tripwire})
	Equal(t, "a stream", gw.Stream(t, hello).Status, "failed")
	Equal(t, "the next stream", gw.Stream(t, hello).Status, "completed")

	gw.Stop(t)
	Contains(t, "the log", gw.Log(), "brittleStore")
	Lacks(t, "the log", gw.Log(), tripwire)
}
