// What attention needs of an instruction set, beyond vector_loops.h.
// at_least is the larger of the two, and x if that is NaN.
// add_pair_products takes each lane as two 16-bit numbers, and adds both products to the sum.
// VNNI does that in one instruction, which is spelled out so that the compiler uses it nowhere else.

typedef uint32_t bit_lanes __attribute__((vector_size(4 * LANES)));

#if LANES == 16

INLINE floats at_least(floats low, floats x) { return _mm512_max_ps(low, x); }

INLINE float largest(floats x) { return _mm512_reduce_max_ps(x); }

INLINE ints add_pair_products(ints sum, ints a, ints b, const bool vnni) {
  if (vnni) __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  if (!vnni) __asm__("vpaddd %1, %0, %0" : "+v"(sum) : "v"(_mm512_madd_epi16((__m512i)a, (__m512i)b)));
  return sum;
}

#elif LANES == 8

INLINE floats at_least(floats low, floats x) { return _mm256_max_ps(low, x); }

INLINE float largest(floats x) {
  __m128 most = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
  most = _mm_max_ps(most, _mm_movehl_ps(most, most));
  return _mm_max_ss(most, _mm_movehdup_ps(most))[0];
}

INLINE ints add_pair_products(ints sum, ints a, ints b, const bool vnni) {
  if (vnni) __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
  // Left to itself, GCC puts off the additions, and runs out of registers.
  if (!vnni) __asm__("vpaddd %1, %0, %0" : "+x"(sum) : "x"(_mm256_madd_epi16((__m256i)a, (__m256i)b)));
  return sum;
}

#else

INLINE floats at_least(floats low, floats x) { return larger(low, x); }

INLINE float largest(floats x) {
  x = larger(x, (floats){x[2], x[3], x[0], x[1]});
  return x[0] > x[1] ? x[0] : x[1];
}

INLINE ints low_half(ints x) { return (ints)((bit_lanes)x << 16) >> 16; }

INLINE ints add_pair_products(ints sum, ints a, ints b, const bool vnni) {
  return (ints)((bit_lanes)sum + (bit_lanes)(low_half(a) * low_half(b)) + (bit_lanes)((a >> 16) * (b >> 16)));
}

#endif

// Adding rounder to a small number leaves the nearest integer in the sum's low bits.
static const float rounder = 0x1.8p23f;

// pair_of rounds two vectors to 16 bits, and joins them lane by lane.
INLINE floats pair_of(floats low, floats high) {
  return (floats)(((bit_lanes)(low + rounder) & 0xffff) | (bit_lanes)(high + rounder) << 16);
}

// power_of_two is 2^x for x <= 0, within 2e-7, or 1e-4 if it is rough. It keeps a NaN.
// It stops at 2^-64, which weighs nothing beside 1, since subnormal numbers would be slow.
INLINE floats power_of_two(floats x, const bool rough) {
  x = at_least(all(-64), x);
  const floats shifted = x + (rounder + 127), rest = x - (shifted - (rounder + 127)), power = (floats)((bit_lanes)shifted << 23);
  if (rough) return power * (1 + rest * (.6932829f + rest * (.242211f + rest * .0550089f)));
  return power * (1 + rest * (.693146978f + rest * (.240222421f + rest * (.0555073375f + rest * (.00967151287f + rest * .00132647239f)))));
}
