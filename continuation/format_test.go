package continuation

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"testing"
)

// sample returns the lines of a file in testdata: a log's key and a quoted record.
// A sample is never edited once its version has been released.
func sample(name string) (keys []string, records [][]byte) {
	for line := range strings.Lines(string(must(os.ReadFile("testdata/" + name)))) {
		key, quoted, _ := strings.Cut(strings.TrimSpace(line), " ")
		keys, records = append(keys, key), append(records, []byte(must(strconv.Unquote(quoted))))
	}
	return keys, records
}

func TestFormatVersion1(t *testing.T) {
	w, backend := faultyWorld(t, Limits{})
	w.owner.Scope = "sample"
	keys, records := sample("format-v1.txt")
	last := map[string][]byte{}
	for i, key := range keys {
		must(backend.Write(w.ctx, Write{Key: key, After: last[key], Records: records[i : i+1], TTL: testTTL}))
		last[key] = records[i]
	}

	const responseID, conversationID = "resp_0123456789abcdef000000000000000", "conv_c0000000000000000000000000000000"
	third := w.load(w.a, responseID+"3")
	w.wantHistory(third, "one", "two", "three")
	w.wantGone(&Entry{id: responseID + "1"})
	w.wantGone(&Entry{id: responseID + "2"})
	w.equal("settings", string(third.Response().Settings), `"instructions":"Be brief.","metadata":{"turn":"3"}`)
	w.equal("events", drain(w.follow(w.a, third.id)), []string{
		`response.created {"type":"response.created","sequence_number":0}`,
		`response.in_progress {"type":"response.in_progress","sequence_number":1}`,
		"completed after 2",
	})
	w.equal("conversation", must(w.a.Conversation(w.ctx, w.owner, conversationID)),
		Conversation{conversationID, 1700000000, []byte(`{"topic":"sample"}`)})
	w.equal("its items", texts(w.conversation(w.a, conversationID)), []string{"kept"})

	written, done := Turn{Input: third.input, Response: third.Response()}.record(third.parent)
	defer done()
	written.fields = written.fields[:fieldInput] // the JSON may gain members
	if !bytes.HasPrefix(records[3], written.encode()) {
		t.Errorf("this build writes %q", written.encode())
	}
}

func FuzzRecords(f *testing.F) {
	_, records := sample("format-v1.txt")
	for i := range len(records) - 1 {
		f.Add(records[i], records[i+1])
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		if r, err := decodeRecord(first); err == nil {
			again, err := decodeRecord(r.encode())
			if err != nil || !bytes.Equal(again.encode(), r.encode()) {
				t.Fatalf("%q does not survive a round trip: %v", first, err)
			}
		}
		for _, empty := range []func() content{newChain, newConversation, newRecording} {
			j := &journal{empty: empty, content: empty()}
			if j.append([][]byte{first, second}) != nil && j.length != 0 {
				t.Fatal("a damaged log left records in its journal")
			}
			if c, ok := j.content.(*chain); ok {
				for _, e := range c.entries {
					if e.decodePath() == nil {
						e.History()
						e.Response()
					}
				}
			}
		}
	})
}
