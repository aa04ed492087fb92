// The integer loops for VNNI without AVX-512.
#define TARGET "avx2,fma"
#define WIDE_SUMS 1
#include "quantized_avx2.h"

INLINE ints dot(ints sums, ints weights, ints levels) {
  // Given the intrinsic, GCC copies each sum to another register and back.
  __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(weights), "x"(levels));
  return sums;
}

INLINE ints fractions_at(const int8_t *from) { return (ints)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)from)) * 256; }

#include "quantized_loops.h"

const integer_set avx_vnni_integers = {TILE_ROWS, quantize, multiply};
