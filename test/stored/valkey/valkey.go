// Package valkey runs real Valkey servers on loopback for tests.
package valkey

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/test/programs"
)

// patience only turns a hang into a failure.
const patience = 2 * time.Minute

// Server is one valkey-server process, which lasts as long as the test.
type Server struct {
	Address string

	args []string
	cmd  *exec.Cmd
}

// Start runs a server with these lines in its config, in which {port} stands for
// its port.
func Start(t testing.TB, config ...string) *Server {
	t.Helper()
	return start(t, nil, config)
}

func start(t testing.TB, flags, config []string) *Server {
	t.Helper()
	dir, address := t.TempDir(), programs.FreeAddress(t)
	config = append([]string{"bind 127.0.0.1", "port {port}", `dir "` + dir + `"`}, config...)
	path := filepath.Join(dir, "valkey.conf")
	text := strings.ReplaceAll(strings.Join(config, "\n"), "{port}", port(address))
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	s := &Server{Address: address, args: append([]string{path}, flags...)}
	s.Restart(t)
	return s
}

// Restart starts a server that was killed, with the same port and files.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	s.cmd = programs.Command(t, "valkey-server", s.args...)
	programs.Serve(t, s.cmd, programs.Listening(s.Address))
}

// Kill ends the server with no chance to save.
func (s *Server) Kill(t testing.TB) {
	t.Helper()
	s.Signal(t, os.Kill)
	await(t, "the server to end", func() bool { return !programs.Listening(s.Address)() })
}

// Signal sends the server a signal.
func (s *Server) Signal(t testing.TB, signal os.Signal) {
	t.Helper()
	if err := s.cmd.Process.Signal(signal); err != nil {
		t.Fatal(err)
	}
}

// URL is the server's address as a store takes it.
func (s *Server) URL() string { return "redis://" + s.Address }

// Client returns a client of this one server.
func (s *Server) Client(t testing.TB) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.Address, ReadTimeout: patience})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// Do runs a command that must succeed.
func (s *Server) Do(t testing.TB, command ...any) {
	t.Helper()
	if err := s.Client(t).Do(context.Background(), command...).Err(); err != nil {
		t.Fatal(err)
	}
}

// Cluster runs three masters that share the slots.
func Cluster(t testing.TB) []*Server {
	t.Helper()
	const size, slots = 3, 16384
	var nodes []*Server
	for i := range size {
		bus := port(programs.FreeAddress(t))
		node := Start(t, `save ""`, "cluster-enabled yes", "cluster-port "+bus)
		node.Do(t, "cluster", "addslotsrange", i*slots/size, (i+1)*slots/size-1)
		for _, earlier := range nodes {
			earlier.Do(t, "cluster", "meet", "127.0.0.1", port(node.Address), bus)
		}
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		client := node.Client(t)
		await(t, "the cluster to form", func() bool {
			return strings.Contains(client.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
		})
	}
	return nodes
}

// Sentinel runs a master named "main", its replica, and a sentinel that has seen
// both. The data servers and the sentinel each need their own password.
func Sentinel(t testing.TB, password, sentinelPassword string) (master, replica, sentinel *Server) {
	t.Helper()
	config := []string{`save ""`, "requirepass " + password, "masterauth " + password, "repl-diskless-sync-delay 0"}
	master = Start(t, config...)
	replica = Start(t, append(config, "replicaof 127.0.0.1 "+port(master.Address))...)
	client := redis.NewClient(&redis.Options{Addr: replica.Address, Password: password})
	defer client.Close()
	await(t, "the replica to connect", func() bool {
		return strings.Contains(client.Info(t.Context(), "replication").Val(), "master_link_status:up")
	})

	sentinel = start(t, []string{"--sentinel"}, []string{
		"requirepass " + sentinelPassword,
		"sentinel monitor main 127.0.0.1 " + port(master.Address) + " 1",
		"sentinel auth-pass main " + password,
		"sentinel down-after-milliseconds main 2000",
		"sentinel failover-timeout main 5000",
	})
	watcher := redis.NewSentinelClient(&redis.Options{Addr: sentinel.Address, Password: sentinelPassword})
	defer watcher.Close()
	await(t, "the sentinel to see the replica", func() bool {
		replicas := watcher.Replicas(t.Context(), "main").Val()
		return len(replicas) == 1 && replicas[0]["master-link-status"] == "ok"
	})
	return master, replica, sentinel
}

func port(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

func await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
