// The integer loops for AVX2.
#define TARGET "avx2,fma"
#define WIDE_SUMS 0
#include "quantized_avx2.h"

INLINE ints dot(ints sums, ints weights, ints levels) {
  sums = (ints)_mm256_add_epi16((__m256i)sums, _mm256_maddubs_epi16((__m256i)weights, (__m256i)levels));
  // This keeps GCC from putting off the additions, and running out of registers.
  __asm__("" : "+x"(sums));
  return sums;
}

// Each fraction is the high byte of both halves of its lane, to meet the two sums.
INLINE ints fractions_at(const int8_t *from) {
  const ints twice = 0x00800080 + 0x01000100 * (ints){0, 1, 2, 3, 4, 5, 6, 7};
  return look_up((ints)_mm256_broadcastq_epi64(_mm_loadl_epi64((const __m128i *)from)), twice);
}

INLINE floats times_fractions(ints sums, ints fractions) { return _mm256_cvtepi32_ps(_mm256_madd_epi16((__m256i)sums, (__m256i)fractions)); }

#include "quantized_loops.h"

const integer_set avx2_integers = {TILE_ROWS, quantize, multiply};
