package stored

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/harness"
)

// A limit on the size of files fills the disk without the right to mount one.
func TestFullDisk(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	gw := newRig(t, fmt.Sprintf("store disk %q", dir))
	limitFiles := func(size uint64) {
		if err := unix.Prlimit(gw.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil); err != nil {
			t.Fatal(err)
		}
	}

	limitFiles(5000) // too little for an empty database
	gw.Send(t, false, M{"input": "Hi"}).WantError(t, 503, "store_unavailable", "")
	limitFiles(unix.RLIM_INFINITY)
	gw.awaitStore(t)

	id := gw.say(t, "", "one")
	limitFiles(uint64(must(os.Stat(filepath.Join(dir, "responses.db"))).Size()))
	large := M{"input": strings.Repeat("x", 1<<20), "previous_response_id": id}
	gw.up.Queue(harness.Reply{Text: "Fine."})
	failed := gw.Stream(t, large)
	harness.Equal(t, "the stream's end", []string{failed.Status, failed.Error.Code}, []string{"failed", "store_unavailable"})
	calls := gw.up.Count()
	gw.Send(t, false, large).WantError(t, 503, "store_unavailable", "")
	harness.Equal(t, "upstream calls", gw.up.Count(), calls)
	gw.get(t, id).OK(t)
	gw.Create(t, M{"input": "Hi", "store": false})

	limitFiles(unix.RLIM_INFINITY)
	gw.awaitStore(t)
	id = gw.say(t, id, "two")
	gw.Kill(t)
	gw.Restart(t)
	gw.say(t, id, "three")
	gw.wantPrompt(t, "one", "two", "three")
}
