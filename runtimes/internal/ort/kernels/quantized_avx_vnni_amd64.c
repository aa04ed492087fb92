// The integer loops for VNNI without AVX-512.
#define TARGET "avx2,fma"
#define WIDE_SUMS 1
#include "quantized_avx2.h"

INLINE ints dot(ints sums, ints weights, ints levels) {
  // Given the intrinsic, GCC copies each sum to another register and back.
  __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(weights), "x"(levels));
  return sums;
}

INLINE ints fractions_at(const int16_t *from) { return (ints)_mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i *)from)); }

#include "quantized_loops.h"

const integer_set avx_vnni_integers = {TILE_ROWS, quantize, multiply};
