// Package tensorcost says what decoded tensors add to a request's memory.
package tensorcost

import v2 "github.com/ortserve/ortserve/v2"

// bytesPerString covers a BYTES element's headers and allocations, in Go and
// in a runtime. On the wire it may be four bytes.
const bytesPerString = 128

// Strings is the memory that BYTES elements take beyond their bytes.
func Strings(tensors []v2.Tensor) (cost int64) {
	for _, t := range tensors {
		if t.Datatype == v2.Bytes {
			// The transports have refused malformed data.
			count, _ := t.Len()
			cost += int64(count) * bytesPerString
		}
	}
	return cost
}
