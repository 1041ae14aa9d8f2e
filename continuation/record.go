package continuation

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
)

// formatVersion is the first byte of every record. docs/storage.md describes the
// format, and testdata holds a sample of each version.
const formatVersion = 1

// kind is the second byte of a record.
type kind byte

const (
	kindStamp        kind = 's' // random bytes; ends every write
	kindResponse     kind = 'r' // a turn
	kindContext      kind = 'c' // a turn that is only the ancestor of others here
	kindDeleted      kind = 'd' // the id of a response or an item
	kindConversation kind = 'v' // a conversation's own fields
	kindItems        kind = 'i' // items added to a conversation
	kindEvents       kind = 'e' // events of a run, one in each field
)

// fewestFields is what a reader relies on, or zero for an unknown kind. Fields
// after those are ignored.
var fewestFields = [256]int{
	kindStamp:        1,
	kindResponse:     turnFields,
	kindContext:      turnFields,
	kindDeleted:      1,
	kindConversation: 3,
	kindItems:        2,
	kindEvents:       1,
}

var errDamaged = errors.New("a stored record is damaged")

// record is a kind and its fields, each of which is preceded by its length.
type record struct {
	kind   kind
	fields [][]byte
}

func newRecord(k kind, fields ...[]byte) record { return record{k, fields} }

func newStamp() []byte { return newRecord(kindStamp, []byte(randomDigits(16))).encode() }

func (r record) size() int {
	size := 2
	for _, field := range r.fields {
		size += binary.MaxVarintLen32 + len(field)
	}
	return size
}

func (r record) encode() []byte {
	data := append(make([]byte, 0, r.size()), formatVersion, byte(r.kind))
	for _, field := range r.fields {
		data = append(binary.AppendUvarint(data, uint64(len(field))), field...)
	}
	return data
}

// decodeRecord returns fields that point into data.
func decodeRecord(data []byte) (record, error) {
	if len(data) < 2 {
		return record{}, errDamaged
	}
	if data[0] != formatVersion {
		return record{}, fmt.Errorf("a stored record has format version %d, and this build reads version %d", data[0], formatVersion)
	}
	r := record{kind: kind(data[1]), fields: make([][]byte, 0, fewestFields[kind(data[1])])}
	for data = data[2:]; len(data) > 0; {
		length, n := binary.Uvarint(data)
		if n <= 0 || length > uint64(len(data)-n) {
			return record{}, errDamaged
		}
		end := n + int(length)
		r.fields, data = append(r.fields, data[n:end:end]), data[end:]
	}
	if fewest := fewestFields[r.kind]; fewest == 0 || len(r.fields) < fewest {
		return record{}, errDamaged
	}
	return r, nil
}

// About what the structures around stored bytes take: a field's slice, a turn's
// entry with its journal, claim and maps, and an item with a part and spare capacity.
const (
	fieldCost = 24
	turnCost  = 2 << 10
	itemCost  = 600
)

// cost is about the memory that the record takes once it is decoded. A record that
// holds items starts with their number, so this is known without decoding them.
func (r record) cost() int64 {
	cost := int64(r.size()) + int64(len(r.fields))*fieldCost
	switch r.kind {
	case kindResponse, kindContext:
		return cost + turnCost + number(r.fields[0])*itemCost
	case kindItems:
		return cost + number(r.fields[0])*itemCost
	default:
		return cost
	}
}

func numberField[N int | int64](n N) []byte { return strconv.AppendInt(nil, int64(n), 10) }

func number(field []byte) int64 {
	n, _ := strconv.ParseUint(string(field), 10, 40)
	return int64(n)
}
