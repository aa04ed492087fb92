//go:build !amd64

package kernels

// #include "quantized.h"
import "C"

func useIntegers(string) { C.integer_loops = C.portable_integers }
