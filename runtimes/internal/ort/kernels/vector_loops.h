// Vectors of LANES numbers. The file that includes this defines LANES, and TARGET if
// its instructions are not in every processor of the architecture.
#include <math.h>
#include <string.h>
#ifdef __aarch64__
#include <arm_neon.h>
#endif

#include "loops.h"

#ifdef TARGET
#define LOOP static __attribute__((target(TARGET)))
#else
#define LOOP static
#endif
#define INLINE LOOP inline __attribute__((always_inline))
// UNROLLED loops have constant bounds, so that their arrays become registers.
#define UNROLLED _Pragma("GCC unroll 8")

typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

#define AT(pointer) (*(floats *)(pointer))

static inline size_t least(size_t a, size_t b) { return a < b ? a : b; }

INLINE floats all(float x) { return x - (floats){0}; }

// add_product is sum + a * b. It rounds once wherever the processor can.
INLINE floats add_product(floats sum, floats a, floats b) {
#if defined __aarch64__
  return (floats)vfmaq_f32((float32x4_t)sum, (float32x4_t)a, (float32x4_t)b);
#elif defined TARGET
  // Left to itself, GCC passes the sums from register to register.
  __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
#else
  return sum + a * b;
#endif
}

INLINE floats choose(ints mask, floats yes, floats no) { return (floats)(((ints)yes & mask) | ((ints)no & ~mask)); }

INLINE floats larger(floats a, floats b) { return choose(a > b, a, b); }

// decay is exp(x) for x <= 0. It keeps a NaN, and gives 0 well before results
// become subnormal, which would be slow.
INLINE floats decay(floats x) {
  const float rounder = 0x1.8p23f, ln2_high = 0x1.62e4p-1f, ln2_low = 0x1.7f7d1cp-20f;
  floats shifted = x * (float)M_LOG2E + rounder, power = shifted - rounder;
  floats rest = x - power * ln2_high - power * ln2_low;
  floats series = all(1.f / 5040);
  UNROLLED for (int n = 0; n < 7; n++) series = series * rest + (float[]){1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, .5f, 1, 1}[n];
  return choose(x < -60, all(0), series * (floats)(((ints)shifted + 127) << 23));
}

// prefetcher reads ahead a little at each step, so that memory is never idle.
typedef struct {
  const char *next;
  size_t step;
} prefetcher;
