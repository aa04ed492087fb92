// The integer loops.
#include <immintrin.h>

#define TARGET "avx2,fma"
#define LANES 8
#define QUANTIZED_ROWS 3
#include "quantized.h"
#include "vector_loops.h"

INLINE float total(floats x) {
  __m128 sum = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
  sum += _mm_movehl_ps(sum, sum);
  return sum[0] + sum[1];
}

INLINE int32_t largest_lane(ints x) {
  __m128i most = _mm_max_epi32(_mm256_castsi256_si128((__m256i)x), _mm256_extracti128_si256((__m256i)x, 1));
  most = _mm_max_epi32(most, _mm_unpackhi_epi64(most, most));
  return _mm_cvtsi128_si32(_mm_max_epi32(most, _mm_srli_epi64(most, 32)));
}

INLINE void store_low_bytes(char *to, ints x) {
  ints gathered = (ints)_mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0c080400));
  memcpy(to, (int32_t[]){gathered[0], gathered[4]}, 8);
}

// Sums of two products saturate at 16 bits, which unsigned weights would pass.
// Their magnitudes do not, so their signs move to the activations.
typedef struct {
  __m256i magnitudes, signs;
} weights;

INLINE weights weights_of(ints codes, int bits) {
  __m256i centered = _mm256_sub_epi8((__m256i)codes, _mm256_set1_epi8((char)(1 << (bits - 1))));
  return (weights){_mm256_abs_epi8(centered), centered};
}

INLINE ints dot_start(const block_header *block) { return (ints){0}; }

INLINE ints dot(ints sum, weights w, ints levels) {
  __m256i pairs = _mm256_maddubs_epi16(w.magnitudes, _mm256_sign_epi8((__m256i)levels, w.signs));
  sum += (ints)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
  // This keeps GCC from putting off the additions, and running out of registers.
  __asm__("" : "+x"(sum));
  return sum;
}

#include "quantized_loops.h"

const integer_set avx2_integers = {multiply_quantized, quantize};
