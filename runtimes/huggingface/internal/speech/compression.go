package speech

import (
	"bytes"
	"compress/zlib"
	"math/bits"
	"sync"
)

// A compressor takes a megabyte to set up.
var compressors = sync.Pool{New: func() any { return zlib.NewWriter(nil) }}

// compressionRatio is transformers' measure of repetition: how well the tokens' ids compress.
func compressionRatio(tokens []int32, vocabulary int) float64 {
	var plain []byte
	for _, token := range tokens {
		for i := range (bits.Len(uint(vocabulary))-1)/8 + 1 {
			plain = append(plain, byte(token>>(8*i)))
		}
	}
	var packed bytes.Buffer
	compressor := compressors.Get().(*zlib.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(&packed)
	_, _ = compressor.Write(plain) // A buffer takes any write.
	_ = compressor.Close()
	// Go ends a stream with an empty block, which the C library does not write.
	const emptyBlock = 4
	return float64(len(plain)) / float64(packed.Len()-emptyBlock)
}
