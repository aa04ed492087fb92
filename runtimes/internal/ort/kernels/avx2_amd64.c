// The loops for AVX2.
#include <immintrin.h>

#define TARGET "avx2,fma,f16c"
#define LANES 8
#define PRODUCT_ROWS 6
#define PRODUCT_STRIPS 1
#include "vector_loops.h"

INLINE float total(floats x) {
  __m128 sum = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
  sum += _mm_movehl_ps(sum, sum);
  return sum[0] + sum[1];
}

INLINE floats widen_halves(const char *halves) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)halves)); }

#include "product_loops.h"
#include "attention_loops.h"
#include "norm_loops.h"
#include "low_rank_loops.h"
#include "recurrent_loops.h"
#include "plane_loops.h"

const instruction_set avx2_loops = {
    multiply, gate, finish_sums, attend, join_spans, store_tokens, normalize, add_update, convolve, apply_delta_rule,
    fold_windows, enter_tile, leave_tile,
};
