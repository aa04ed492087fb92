// The integer loops for any processor. On Arm the vectors are NEON's.
#define LANES 4
#define TILE_ROWS 3
#define WHOLE_PANEL_ROWS 0
#define WIDE_SUMS 0
#include "quantized.h"
#include "vector_loops.h"

typedef uint8_t bytes __attribute__((vector_size(16)));
typedef int16_t shorts __attribute__((vector_size(16)));
typedef uint16_t unsigned_shorts __attribute__((vector_size(16)));

INLINE ints larger_ints(ints a, ints b) { return (ints)choose(a > b, (floats)a, (floats)b); }

INLINE floats square_root(floats x) { return (floats){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }

INLINE ints look_up(ints table, ints codes) {
#ifdef __aarch64__
  return (ints)vqtbl1q_u8((uint8x16_t)table, (uint8x16_t)codes);
#else
  bytes levels = {0};
  for (int i = 0; i < 16; i++) levels[i] = ((bytes)table)[((bytes)codes)[i]];
  return (ints)levels;
#endif
}

INLINE ints dot(ints sums, ints weights, ints levels) {
  const unsigned_shorts pairs = (unsigned_shorts)weights;
  const shorts first = (shorts)((unsigned_shorts)levels << 8) >> 8, second = (shorts)levels >> 8;
  sums = (ints)((unsigned_shorts)sums + (pairs & 0xff) * (unsigned_shorts)first + (pairs >> 8) * (unsigned_shorts)second);
#ifdef __aarch64__
  // This keeps GCC from putting off the additions, and running out of registers.
  __asm__ volatile("" : "+w"(sums) : : "memory");
#endif
  return sums;
}

INLINE ints fractions_at(const int8_t *from) { return (ints){from[0], from[1], from[2], from[3]} * 256; }

INLINE floats times_fractions(ints sums, ints fractions) {
  const ints first = ((sums & 0xffff) ^ 0x8000) - 0x8000, second = sums >> 16;
  return __builtin_convertvector(first + second, floats) * __builtin_convertvector(fractions, floats);
}

#include "quantized_loops.h"

const integer_set portable_integers = {TILE_ROWS, quantize, multiply};
