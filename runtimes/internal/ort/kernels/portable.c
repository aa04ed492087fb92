// The loops for any processor. On Arm the vectors are NEON's.
#define LANES 4
#ifdef __aarch64__
#define PRODUCT_ROWS 4
#else
#define PRODUCT_ROWS 3
#endif
#define PRODUCT_STRIPS 1
#include "vector_loops.h"

INLINE float total(floats x) { return (x[0] + x[2]) + (x[1] + x[3]); }

INLINE floats widen_halves(const char *halves) {
#ifdef __aarch64__
  return (floats)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8((const uint8_t *)halves)));
#else
  int16_t __attribute__((vector_size(2 * LANES))) narrow;
  memcpy(&narrow, halves, sizeof narrow);
  const ints bits = __builtin_convertvector(narrow, ints), magnitude = bits & 0x7fff;
  const ints normal = ((magnitude << 13) + ((127 - 15) << 23)) | ((magnitude >= 0x7c00) & 0x7f800000);
  const floats subnormal = __builtin_convertvector(magnitude, floats) * 0x1p-24f;
  return (floats)((ints)choose(magnitude < 0x400, subnormal, (floats)normal) | (bits & INT32_MIN));
#endif
}

#include "product_loops.h"
#include "attention_loops.h"
#include "norm_loops.h"
#include "low_rank_loops.h"
#include "recurrent_loops.h"
#include "plane_loops.h"

const instruction_set portable_loops = {
    multiply, gate, finish_sums, attend, join_spans, store_tokens, normalize, add_update, convolve, apply_delta_rule,
    fold_windows, enter_tile, leave_tile,
};
