package soak

import (
	"io"
	"net"
	"sync/atomic"
	"testing"
)

// relay stands before Redis, and spoils some of its replies. The command has
// been run by then, so the gateway cannot tell whether a write was made.
type relay struct {
	address  string
	injected *tally
	// every is the number of replies between faults, or zero for none.
	every           atomic.Int64
	replies, struck atomic.Int64
}

func newRelay(t *testing.T, redis string, injected *tally) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	r := &relay{address: listener.Addr().String(), injected: injected}
	go func() {
		for {
			gateway, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(gateway, redis)
		}
	}()
	return r
}

func (r *relay) serve(gateway net.Conn, redis string) {
	defer gateway.Close()
	server, err := net.Dial("tcp", redis)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, gateway)
		_ = server.Close()
	}()
	for buffer := make([]byte, 32*kib); ; {
		n, err := server.Read(buffer)
		if err != nil {
			return
		}
		switch r.nextFault() {
		case "":
			_, _ = gateway.Write(buffer[:n])
			continue
		case dribble:
			dribbleTo(gateway, func() error { return nil }, buffer[:n])
			continue
		case reset:
			resetConnection(gateway)
		case stall:
			_, _ = io.Copy(io.Discard, server)
		case garbage:
			_, _ = io.WriteString(gateway, "\x00\xff\r\n")
		case endless:
			// Only the client's timeout ends a line, so one that went on would fill memory.
			_, _ = io.WriteString(gateway, "+"+letters(16*mib))
			_, _ = io.Copy(io.Discard, server)
		case rateLimited:
			_, _ = io.WriteString(gateway, "-LOADING the data set is being loaded\r\n")
		case serverError:
			_, _ = io.WriteString(gateway, "-ERR internal error\r\n")
		}
		return
	}
}

func (r *relay) nextFault() fault {
	if every := r.every.Load(); every == 0 || r.replies.Add(1)%every != 0 {
		return ""
	}
	f := faults[r.struck.Add(1)%int64(len(faults))]
	r.injected.add(redisFault(f))
	return f
}

func redisFault(f fault) string { return "(redis-" + string(f) + ")" }
