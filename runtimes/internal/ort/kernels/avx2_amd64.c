// The loops for AVX2.
#include <immintrin.h>

#define TARGET "avx2,fma"
#define LANES 8
#define FLOAT_ROWS 6
#include "vector_loops.h"

INLINE float total(floats x) {
  __m128 sum = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
  sum += _mm_movehl_ps(sum, sum);
  return sum[0] + sum[1];
}

#include "float_loops.h"
#include "attention_loops.h"
#include "norm_loops.h"

const instruction_set avx2_loops = {multiply, gate, attend, join_spans, store_tokens, rotate, normalize};
