// The primitives that AVX2 has with and without VNNI.
#include <immintrin.h>

#define LANES 8
#define TILE_ROWS 6
#define WHOLE_PANEL_ROWS 2
#include "quantized.h"
#include "vector_loops.h"

INLINE ints larger_ints(ints a, ints b) { return (ints)_mm256_max_epi32((__m256i)a, (__m256i)b); }

INLINE floats square_root(floats x) { return _mm256_sqrt_ps(x); }

INLINE ints look_up(ints table, ints codes) { return (ints)_mm256_shuffle_epi8((__m256i)table, (__m256i)codes); }

INLINE void store_low_bytes(int8_t *to, const ints x[4]) {
  const __m256i first = _mm256_packus_epi32((__m256i)(x[0] & 0xff), (__m256i)(x[1] & 0xff));
  const __m256i second = _mm256_packus_epi32((__m256i)(x[2] & 0xff), (__m256i)(x[3] & 0xff));
  *(ints *)to = (ints)_mm256_permutevar8x32_epi32(_mm256_packus_epi16(first, second), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}
