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

