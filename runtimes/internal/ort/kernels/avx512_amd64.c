// The loops for AVX-512.
#include <immintrin.h>

#define TARGET "avx512f,avx512bw,avx512dq,avx512vl,fma"
#define LANES 16
#define PRODUCT_ROWS 8
#define PRODUCT_STRIPS 2
#define BF16_PRODUCTS
#include "vector_loops.h"

INLINE float total(floats x) { return _mm512_reduce_add_ps(x); }

INLINE floats widen_halves(const char *halves) { return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)halves)); }

// The bf16 instructions are spelled out, since TARGET must not let the compiler use them elsewhere.

// round_pairs writes x in bf16, and zeros up to a whole vector of it.
INLINE void round_pairs(const float *x, size_t count, float *pairs) {
  for (size_t i = 0; i < count; i += LANES) {
    const __m512 values = _mm512_maskz_loadu_ps((1u << least(LANES, count - i)) - 1, x + i);
    __m256i rounded;
    __asm__("vcvtneps2bf16 %1, %0" : "=v"(rounded) : "v"(values));
    _mm256_storeu_si256((__m256i *)(pairs + i / 2), rounded);
  }
}

INLINE floats add_bf16_products(floats sum, floats a, floats b) {
  __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

#include "product_loops.h"
#include "attention_loops.h"
#include "norm_loops.h"
#include "low_rank_loops.h"
#include "recurrent_loops.h"
#include "plane_loops.h"

const instruction_set avx512_loops = {
    multiply, gate, finish_sums, attend, join_spans, store_tokens, normalize, add_update, convolve, apply_delta_rule,
    fold_windows, enter_tile, leave_tile,
};
