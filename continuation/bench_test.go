package continuation

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/stored/valkey"
)

// BenchmarkTurn is what the store adds to a turn of 3 KB at some depth of a chain.
func BenchmarkTurn(b *testing.B) {
	dir, server := b.TempDir(), valkey.Start(b, `save ""`)
	backends := []struct {
		name string
		open func() Backend
	}{
		{"memory", func() Backend { return nil }},
		{"disk", func() Backend { return must(openDisk(dir)) }},
		{"redis", func() Backend { return newRedis(redis.UniversalOptions{Addrs: []string{server.Address}}, patience) }},
	}
	for _, backend := range backends {
		for _, depth := range []int{10, 100, 1000} {
			b.Run(fmt.Sprintf("%s/%d", backend.name, depth), func(b *testing.B) {
				s := openStore(b, rand.Text(), backend.open(), Limits{MaxEntries: 1 << 20, MaxSize: 1 << 40})
				owner, text := Owner{Scope: rand.Text()}, filler(1500)
				var last *Entry
				for range depth {
					last = must(s.Save(b.Context(), owner, last, turnOf(last, text)))
				}
				turn := turnOf(last, text)
				for b.Loop() {
					parent := must(s.Load(b.Context(), owner, last.id))
					parent.History()
					turn.Response.ID = last.id[:len(responsePrefix)+chainLength] + randomDigits(chainLength)
					must(s.Save(b.Context(), owner, parent, turn))
				}
			})
		}
	}
}
