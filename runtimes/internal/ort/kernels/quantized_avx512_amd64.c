// The integer loops.
#include <immintrin.h>

#define TARGET "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,fma"
#define LANES 16
#define QUANTIZED_ROWS 6
#include "quantized.h"
#include "vector_loops.h"

INLINE float total(floats x) { return _mm512_reduce_add_ps(x); }

INLINE int32_t largest_lane(ints x) { return _mm512_reduce_max_epi32((__m512i)x); }

INLINE void store_low_bytes(char *to, ints x) { _mm_storeu_si128((__m128i *)to, _mm512_cvtepi32_epi8((__m512i)x)); }

typedef ints weights;

INLINE weights weights_of(ints codes, int bits) { return codes; }

INLINE ints dot_start(const block_header *block) { return block->correction + (ints){0}; }

INLINE ints dot(ints sum, weights w, ints levels) {
  // Given the intrinsic, GCC copies each sum to another register and back.
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(w), "v"(levels));
  return sum;
}

#include "quantized_loops.h"

const integer_set avx512_integers = {multiply_quantized, quantize};
