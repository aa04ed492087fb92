// The integer loops for AVX-512 with VNNI.
#include <immintrin.h>

#define TARGET "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,fma"
#define LANES 16
#define TILE_ROWS 6
#define WHOLE_PANEL_ROWS 6
#define WIDE_SUMS 1
#include "quantized.h"
#include "vector_loops.h"

INLINE ints larger_ints(ints a, ints b) { return (ints)_mm512_max_epi32((__m512i)a, (__m512i)b); }

INLINE floats square_root(floats x) { return _mm512_sqrt_ps(x); }

INLINE ints look_up(ints table, ints codes) { return (ints)_mm512_shuffle_epi8((__m512i)table, (__m512i)codes); }

INLINE ints dot(ints sums, ints weights, ints levels) {
  // Given the intrinsic, GCC copies each sum to another register and back.
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(levels));
  return sums;
}

INLINE ints fractions_at(const int8_t *from) { return (ints)_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i *)from)) * 256; }

#include "quantized_loops.h"

const integer_set avx512_vnni_integers = {TILE_ROWS, quantize, multiply};
