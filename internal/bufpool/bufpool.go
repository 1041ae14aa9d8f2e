// Package bufpool recycles the buffers in which bodies and events are built.
package bufpool

import "sync"

// maxKept lets a rare huge buffer go, rather than stay in use for small events.
const maxKept = 8 << 20

// Pool holds buffers of one purpose, so that their sizes are alike. The zero
// value is ready to use.
type Pool struct{ pool sync.Pool }

// Buffer is a recycled slice. Nothing may refer to its bytes after Put.
type Buffer struct{ Bytes []byte }

// Get returns an empty buffer.
func (p *Pool) Get() *Buffer {
	if b, ok := p.pool.Get().(*Buffer); ok {
		return b
	}
	return &Buffer{make([]byte, 0, 4<<10)}
}

// Put recycles b.
func (p *Pool) Put(b *Buffer) {
	if cap(b.Bytes) <= maxKept {
		b.Bytes = b.Bytes[:0]
		p.pool.Put(b)
	}
}
