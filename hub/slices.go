package hub

// swapRemove removes an item by moving the last into its place. It gives back the memory of a slice that has become mostly empty.
func swapRemove[T any](s []T, i int) []T {
	var zero T
	last := len(s) - 1
	s[i], s[last] = s[last], zero
	if s = s[:last]; cap(s) > 16 && len(s) < cap(s)/4 {
		return append(make([]T, 0, 2*len(s)), s...)
	}
	return s
}
