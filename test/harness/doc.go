// Package harness tests the gateway from outside: a real Caddy in a child
// process, scripted upstreams, and a client that checks every reply. It shares
// no types with the gateway, so a mistake there cannot cancel itself out here.
//
//	func TestMain(m *testing.M) { harness.Main(m) }
//
//	func TestGreeting(t *testing.T) {
//		t.Parallel()
//		up := harness.NewUpstream(t)
//		gw := harness.Gateway(t, "upstream "+up.URL)
//
//		up.Queue(harness.Reply{Text: "Hello there."})
//		got := gw.Stream(t, `{"input":"Hi"}`)
//
//		harness.Equal(t, "text", got.Text(), "Hello there.")
//		harness.Equal(t, "prompt", up.Last(t).Transcript(), []string{"user: Hi"})
//	}
package harness
