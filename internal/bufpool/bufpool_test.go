package bufpool

import "testing"

func TestSizeClassesFitAndAreDistinct(t *testing.T) {
	sizes := map[int]int{}
	for size := 0; size <= MaxKept; size += 1 + size/100 {
		rounded, class := sizeClass(size)
		if rounded < size || rounded > max(smallestSize, size+size/4) {
			t.Fatalf("%d is rounded to %d", size, rounded)
		}
		if again, sameClass := sizeClass(rounded); again != rounded || sameClass != class {
			t.Fatalf("a buffer of %d would be put back in another class", rounded)
		}
		if other, seen := sizes[class]; seen && other != rounded {
			t.Fatalf("class %d holds both %d and %d", class, other, rounded)
		}
		sizes[class] = rounded
	}
}
