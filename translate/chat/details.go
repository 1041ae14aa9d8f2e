package chat

import (
	"bytes"
	"slices"

	"github.com/caddyresponsesgateway/caddy-responses-gateway/translate/rawjson"
)

// Details joins streamed reasoning_details into whole blocks. A signature is
// valid only for the whole text of its block.
type Details struct {
	blocks []*block
	latest map[blockKey]*block
}

// maxMembers is several times what any kind of block has.
const maxMembers = 32

type blockKey struct{ kind, index string }

// block keeps its members in the order in which they first came.
type block []Field

// Add takes a fragment and returns the readable reasoning in it.
func (d *Details) Add(fragment rawjson.Value) (text rawjson.Text) {
	var next block
	rawjson.NewReader(bytes.Clone(fragment)).Members(func(name string, value rawjson.Value) {
		if len(next) == maxMembers {
			return
		}
		next = append(next, Field{name, value})
		if isProse(name, value) {
			text = slices.Clone(rawjson.Text(value[1 : len(value)-1]))
		}
	})
	key := blockKey{string(next.get("type")), string(next.get("index"))}
	if last := d.latest[key]; last != nil && last.continuesWith(next) {
		last.merge(next)
		return text
	}
	if d.latest == nil {
		d.latest = map[blockKey]*block{}
	}
	d.blocks, d.latest[key] = append(d.blocks, &next), &next
	return text
}

// Value returns the blocks as an array, or nil if there are none.
func (d *Details) Value() rawjson.Value {
	if len(d.blocks) == 0 {
		return nil
	}
	var w rawjson.Writer
	rawjson.WriteArray(&w, d.blocks, func(b **block, w *rawjson.Writer) {
		w.Raw("{")
		for _, member := range **b {
			w.Elem().String(member.Name).Raw(":").Value(member.Value)
		}
		w.Raw("}")
	})
	return w.Buf
}

func isProse(name string, value rawjson.Value) bool {
	return (name == "text" || name == "summary") && value[0] == '"'
}

func isEmpty(value rawjson.Value) bool { return string(value) == "null" || string(value) == `""` }

func (b block) find(name string) int {
	return slices.IndexFunc(b, func(f Field) bool { return f.Name == name })
}

func (b block) get(name string) rawjson.Value {
	if i := b.find(name); i >= 0 && !isEmpty(b[i].Value) {
		return b[i].Value
	}
	return nil
}

// continuesWith tells a fragment from a new block under the same index:
// encrypted data always comes whole, and a signature ends its block.
func (b block) continuesWith(next block) bool {
	signature := next.get("signature")
	resigned := b.get("signature") != nil && signature != nil && !bytes.Equal(signature, b.get("signature"))
	return next.get("data") == nil && !resigned
}

func (b *block) merge(next block) {
	for _, member := range next {
		i := b.find(member.Name)
		switch {
		case i < 0:
			if len(*b) < maxMembers {
				*b = append(*b, member)
			}
		case isProse(member.Name, member.Value) && isProse(member.Name, (*b)[i].Value):
			joined := (*b)[i].Value
			(*b)[i].Value = append(joined[:len(joined)-1], member.Value[1:]...)
		case !isEmpty(member.Value):
			(*b)[i].Value = member.Value
		}
	}
}
