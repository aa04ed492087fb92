package kernels

// #include "quantized.h"
import "C"

func useIntegers(name string) {
	switch name {
	case "avx512vnni":
		C.integer_loops = C.avx512_vnni_integers
	case "avxvnni":
		C.integer_loops = C.avx_vnni_integers
	case "portable":
		C.integer_loops = C.portable_integers
	default:
		C.integer_loops = C.avx2_integers
	}
}
