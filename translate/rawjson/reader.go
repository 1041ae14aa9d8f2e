package rawjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-faster/jx"
)

// Kind is the type of a JSON value.
type Kind = jx.Type

// The kinds that a caller tells apart.
const (
	String = jx.String
	Number = jx.Number
	Bool   = jx.Bool
	Array  = jx.Array
	Object = jx.Object
)

// Error says what is wrong with a document, and where.
type Error struct {
	// Path is spelled as in tools[1].type. It is empty for the whole document.
	Path    string
	Code    string
	Message string
}

func (e *Error) Error() string { return strings.TrimPrefix(e.Path+": "+e.Message, ": ") }

// within moves the error's path one level up.
func (e *Error) within(step string) {
	if e.Path != "" && e.Path[0] != '[' {
		step += "."
	}
	e.Path = step + e.Path
}

var errTooMany = errors.New("too many array elements")

// Reader walks one document in a single pass. Its methods return zero values
// once something is wrong, and [Reader.Finish] returns the first fault, so
// decoders need no error handling of their own. A member that is null counts as
// absent.
type Reader struct {
	// Lenient skips values of the wrong type instead of reporting them.
	Lenient bool
	// MaxElements bounds the array elements decoded in all, since each may
	// cost far more memory than its JSON. Zero means no bound.
	MaxElements int
	// Reserve, if set, is told of every thousand elements. Its error ends the reading.
	Reserve func(elements int) error

	decoder  jx.Decoder
	source   []byte
	elements int
	fault    *Error // the first wrong value; reading goes on
	broken   error  // reading cannot go on
	refused  error  // from Reserve
}

// NewReader returns a reader of data.
func NewReader(data []byte) *Reader {
	r := new(Reader)
	r.Reset(data)
	return r
}

// Reset starts on a new document.
func (r *Reader) Reset(data []byte) {
	r.decoder.ResetBytes(data)
	r.source, r.elements, r.fault, r.broken, r.refused = data, 0, nil, nil, nil
}

// Finish checks that the document has ended. Its error is an *[Error], or Reserve's.
func (r *Reader) Finish() error {
	if r.broken == nil && r.decoder.Skip() != io.EOF { //nolint:errorlint // a wrapped EOF is a value cut short
		r.broken = io.ErrUnexpectedEOF
	}
	switch {
	case r.refused != nil:
		return r.refused
	case errors.Is(r.broken, errTooMany):
		r.fault.Code, r.fault.Message = "array_above_max_length", fmt.Sprintf("the body has more than %d array elements", r.MaxElements)
	case r.broken != nil:
		// The standard library words syntax errors better, and says where they are.
		r.fault = &Error{Code: "invalid_json", Message: "the body is not valid JSON"}
		if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(r.source, new(struct{}))); ok {
			r.fault.Message += fmt.Sprintf(": %v at byte %d", syntax, syntax.Offset)
		}
	case r.fault == nil:
		return nil
	}
	return r.fault
}

// Fail reports a fault in the value just read, or in its member field.
func (r *Reader) Fail(field, code, format string, args ...any) {
	if r.fault == nil && !r.Lenient {
		r.fault = &Error{Path: field, Code: code, Message: fmt.Sprintf(format, args...)}
	}
}

// Require reports field as missing unless it is present.
func (r *Reader) Require(field string, present bool) {
	if !present {
		r.Fail(field, "missing_required_parameter", "this field is required")
	}
}

// Kind is the type of the next value.
func (r *Reader) Kind() Kind { return r.decoder.Next() }

// Skip passes over the next value.
func (r *Reader) Skip() { r.check(r.decoder.Skip()) }

// Mismatch skips the next value and reports that it should have been wanted.
func (r *Reader) Mismatch(wanted string) {
	r.Fail("", "invalid_type", "expected %s, got %s", wanted, r.Kind())
	r.Skip()
}

func (r *Reader) check(err error) {
	if r.broken == nil {
		r.broken = err
	}
}

func (r *Reader) expect(kind Kind, wanted string) bool {
	if r.Kind() != kind {
		r.Mismatch(wanted)
		return false
	}
	return true
}

// Object calls member for each member that is not null. It must read or skip
// the value.
func (r *Reader) Object(member func(key []byte)) {
	if !r.expect(Object, "an object") {
		return
	}
	r.check(r.decoder.ObjBytes(func(_ *jx.Decoder, key []byte) error {
		if r.Kind() == jx.Null {
			return r.decoder.Null()
		}
		before := r.fault
		member(key)
		if r.fault != before {
			r.fault.within(string(key))
		}
		return r.broken
	}))
}

// Members calls member with each member of an object, null or not, as it stands.
func (r *Reader) Members(member func(key string, value Value)) {
	if r.expect(Object, "an object") {
		r.check(r.decoder.Obj(func(_ *jx.Decoder, key string) error {
			if value := r.Value(); r.broken == nil {
				member(key, value)
			}
			return r.broken
		}))
	}
}

// Array calls element for each element. It must read or skip the value.
func (r *Reader) Array(element func()) {
	if !r.expect(Array, "an array") {
		return
	}
	index := -1
	r.check(r.decoder.Arr(func(*jx.Decoder) error {
		if r.fault != nil {
			return r.decoder.Skip()
		}
		if r.elements++; r.MaxElements > 0 && r.elements > r.MaxElements {
			r.fault, r.broken = new(Error), errTooMany
			return r.broken
		}
		if r.elements%1000 == 0 && r.Reserve != nil {
			if r.refused = r.Reserve(r.elements); r.refused != nil {
				r.broken = r.refused
				return r.broken
			}
		}
		index++
		if element(); r.fault != nil {
			r.fault.within("[" + strconv.Itoa(index) + "]")
		}
		return r.broken
	}))
}

// ReadArray decodes an array whose elements decode in place.
func ReadArray[T any](r *Reader, read func(*T, *Reader)) []T { return AppendArray(nil, r, read) }

// AppendArray is [ReadArray] that appends to elements.
func AppendArray[T any](elements []T, r *Reader, read func(*T, *Reader)) []T {
	r.Array(func() {
		if len(elements) == cap(elements) { // append grows a long slice by only a quarter
			elements = slices.Grow(elements, len(elements))
		}
		var zero T
		elements = append(elements, zero)
		read(&elements[len(elements)-1], r)
	})
	return elements
}

// span reads the next value, whose white space [Reader.Kind] has stepped over.
func (r *Reader) span() []byte {
	raw, err := r.decoder.Raw()
	r.check(err)
	return raw[:len(raw):len(raw)]
}

// Text reads a string without unescaping it.
func (r *Reader) Text() Text {
	if !r.expect(String, "a string") {
		return nil
	}
	quoted := r.span()
	if quoted == nil {
		return nil
	}
	end := len(quoted) - 1
	return quoted[1:end:end]
}

// String reads a string into memory of its own.
func (r *Reader) String() string { return r.Text().String() }

// Value reads any value. Line breaks in it would split a server-sent event, so
// a value that has them is compacted.
func (r *Reader) Value() Value {
	r.Kind()
	raw := r.span()
	if bytes.IndexByte(raw, '\n') < 0 && bytes.IndexByte(raw, '\r') < 0 {
		return raw
	}
	var compact bytes.Buffer
	r.check(json.Compact(&compact, raw))
	return compact.Bytes()
}

// ObjectValue reads an object as it stands.
func (r *Reader) ObjectValue() Value {
	if !r.expect(Object, "an object") {
		return nil
	}
	return r.Value()
}

// Bool reads true or false.
func (r *Reader) Bool() bool {
	return r.expect(Bool, "a boolean") && string(r.span()) == "true"
}

// Number reads a number between low and high, as it was written and as a value.
func (r *Reader) Number(low, high float64) (Value, float64) {
	if !r.expect(Number, "a number") {
		return nil, 0
	}
	raw := r.span()
	n, err := strconv.ParseFloat(string(raw), 64)
	if err != nil || n < low || n > high {
		r.Fail("", "invalid_value", "expected a number from %.0f to %.0f", low, high)
		return nil, 0
	}
	return raw, n
}

// Int reads a whole number of at least low. 100.0 is one, as Python writes it.
func (r *Reader) Int(low int64) int64 {
	_, n := r.Number(float64(low), 1<<53)
	if n != math.Trunc(n) {
		r.Fail("", "invalid_type", "expected a whole number")
	}
	return int64(n)
}

// Mark is a place in a document, just before a value.
type Mark struct {
	decoder jx.Decoder
	fault   *Error
}

// Mark remembers the place of the next value, for decoders that learn what it is
// only from a "type" member that may come last.
func (r *Reader) Mark() Mark { return Mark{r.decoder, r.fault} }

// Reread returns the value after mark as it stands.
func (r *Reader) Reread(mark Mark) Value {
	if r.broken != nil {
		return nil
	}
	r.decoder = mark.decoder
	return r.Value()
}

// Forgive forgets the wrong values seen since mark.
func (r *Reader) Forgive(mark Mark) {
	if r.broken == nil {
		r.fault = mark.fault
	}
}

// Keys yields the names of an object's members that are not null. A member's value
// is read only if the loop goes on past it.
func (v Value) Keys(yield func(key []byte) bool) {
	decoder := jx.DecodeBytes(v)
	members, err := decoder.ObjIter()
	for err == nil && members.Next() && (decoder.Next() == jx.Null || yield(members.Key())) {
		err = decoder.Skip()
	}
}

// IsObject reports whether data is one JSON object.
func IsObject(data []byte) bool { return jx.Raw(data).Type() == Object && jx.Valid(data) }
