package soak

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"
)

// fault is a way in which a server misbehaves.
type fault string

const (
	reset       fault = "reset"
	stall       fault = "stall"
	dribble     fault = "dribble"
	garbage     fault = "garbage"
	endless     fault = "endless"
	rateLimited fault = "429"
	serverError fault = "500"
)

var faults = []fault{reset, stall, dribble, garbage, endless, rateLimited, serverError}

// habit is a way in which a client misbehaves.
type habit string

const (
	leavesStalled habit = "leaves-while-stalled"
	leavesMidway  habit = "leaves-midway"
	pauses        habit = "stops-reading"
	pausesForGood habit = "stops-reading-and-leaves"
	cancels       habit = "cancels"
)

// mishap is what goes wrong in one turn. The zero value is nothing.
type mishap struct {
	upstream, search fault
	// late puts the upstream's fault after half of its reply.
	late   bool
	client habit
}

// String is one word, so that a prompt can name the mishap that it is to meet.
func (m mishap) String() string {
	var parts []string
	for _, part := range [][2]string{{"upstream", string(m.upstream)}, {"search", string(m.search)}, {"client", string(m.client)}} {
		if part[1] != "" {
			parts = append(parts, part[0]+"-"+part[1])
		}
	}
	if m.late {
		parts = append(parts, "late")
	}
	return "(" + strings.Join(parts, "+") + ")"
}

// isDear reports whether the mishap takes megabytes or seconds, and so must be rare.
func (m mishap) isDear() bool {
	return m.upstream == endless || m.search == endless || m.needsLongReply() || m.waitsOutSearch()
}

// needsLongReply: a client that stops reading is felt only once the kernel's buffers are full.
func (m mishap) needsLongReply() bool { return m.client == pauses || m.client == pausesForGood }

func (m mishap) waitsOutSearch() bool { return m.search == stall && m.client == "" }

var mishaps = func() []mishap {
	all := []mishap{
		{upstream: stall, client: leavesStalled},
		{upstream: stall, late: true, client: leavesStalled},
		{upstream: stall, late: true, client: cancels},
		{search: stall, client: leavesStalled},
		{client: leavesMidway},
		{client: pauses},
		{client: pausesForGood},
	}
	for _, f := range faults {
		all = append(all, mishap{upstream: f}, mishap{upstream: f, late: true}, mishap{search: f})
	}
	return all
}()

func mishapNamed(name string) mishap {
	if i := slices.IndexFunc(mishaps, func(m mishap) bool { return m.String() == name }); i >= 0 {
		return mishaps[i]
	}
	return mishap{}
}

// answer sends pieces, unless the fault strikes after the first sound of them.
// stalled is called once a stall has begun.
func (f fault) answer(w http.ResponseWriter, r *http.Request, pieces []string, sound int, stalled func()) {
	if f == "" {
		sound = len(pieces)
	}
	control := http.NewResponseController(w)
	for _, piece := range pieces[:sound] {
		_, _ = io.WriteString(w, piece)
		_ = control.Flush()
	}
	switch f {
	case reset, garbage:
		if f == garbage && sound > 0 {
			_, _ = io.WriteString(w, "data: \x00\xff<"+confidential+">\n\n"+strings.Join(pieces[sound:], ""))
		} else if conn, _, err := control.Hijack(); err == nil && f == reset {
			resetConnection(conn)
		} else if err == nil {
			_, _ = io.WriteString(conn, "\x00\xff "+confidential+"\r\n\r\n")
			_ = conn.Close()
		}
	case stall:
		stalled()
		<-r.Context().Done()
	case dribble:
		dribbleTo(w, control.Flush, []byte(strings.Join(pieces[sound:], "")))
	case endless:
		_, _ = io.Copy(w, io.MultiReader(strings.NewReader(`data: {"a":"`), filler{}))
	case rateLimited, serverError:
		body := fmt.Sprintf(`{"error":{"code":%s,"message":"%s"}}`, f, confidential)
		if sound > 0 {
			body = "data: " + body + "\n\n"
		} else {
			w.Header().Set("Retry-After-Ms", "10")
			w.WriteHeader(map[fault]int{rateLimited: http.StatusTooManyRequests, serverError: http.StatusInternalServerError}[f])
		}
		_, _ = io.WriteString(w, body)
	}
}

func resetConnection(conn net.Conn) {
	_ = conn.(*net.TCPConn).SetLinger(0)
	_ = conn.Close()
}

// dribbleTo sends a few bytes at a time, with a pause now and then so that they
// are not all read at once.
func dribbleTo(w io.Writer, flush func() error, data []byte) {
	for i, piece := range slices.Collect(slices.Chunk(data, 3)) {
		if _, err := w.Write(piece); err != nil || flush() != nil {
			return
		}
		if i%16 == 0 {
			time.Sleep(time.Millisecond)
		}
	}
}

// filler reads as an endless run of one letter.
type filler struct{}

var fillerBlock = strings.Repeat("a", 32*kib)

func (filler) Read(p []byte) (int, error) { return copy(p, fillerBlock), nil }
