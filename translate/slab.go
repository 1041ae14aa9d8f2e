package translate

// slab cuts short slices from blocks, since a long history needs thousands. Blocks
// grow with the history, so a short one wastes little.
type slab[T any] struct {
	free  []T
	taken int
}

// take returns an empty slice with room for n elements.
func (s *slab[T]) take(n int) []T {
	const largestBlock = 128
	if n > len(s.free) {
		s.free = make([]T, max(n, min(s.taken, largestBlock)))
	}
	cut := s.free[:0:n]
	s.free, s.taken = s.free[n:], s.taken+n
	return cut
}
