// Turns rows of inputs into blocks of levels, within the bounds in quantized.h.
// It takes LANES blocks at once and gives each a lane, so no step looks across a vector.

#define EACH _Pragma("GCC unroll 32")

// shuffled picks lanes by their numbers, in which b's follow a's.
INLINE floats shuffled(floats a, floats b, const ints picks) {
#ifdef __clang__
  floats y = a;
  EACH for (int lane = 0; lane < LANES; lane++) y[lane] = picks[lane] < LANES ? a[picks[lane]] : b[picks[lane] - LANES];
  return y;
#else
  return __builtin_shuffle(a, b, picks);
#endif
}

INLINE void transpose(floats x[LANES]) {
  static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const ints lane = *(const ints *)numbers;
  // Interleaving twice transposes each square of four, and then the squares change places.
  UNROLLED for (int step = 0; step < __builtin_ctz(LANES); step++) {
    const int apart = step < 2 ? 2 >> step : 1 << step, second = step < 2 ? 2 : apart;
    ints first = lane + (lane & apart) / apart * (LANES - apart);
    if (step < 2) first = (lane & ~3) + (lane & 2) / 2 + (lane & 1) * LANES;
    EACH for (int i = 0; i < LANES; i++) {
      if (i & apart) continue;
      const floats a = x[i], b = x[i + apart];
      x[i] = shuffled(a, b, first), x[i + apart] = shuffled(a, b, first + second);
    }
  }
}

// butterflies is one step of the fast Walsh-Hadamard transform, on some of a block's inputs.
INLINE void butterflies(floats *x, const int count, const int apart) {
  EACH for (int i = 0; i < count; i++) {
    if (i & apart) continue;
    const floats a = x[i], b = x[i + apart];
    x[i] = a + b, x[i + apart] = a - b;
  }
}

INLINE floats magnitude(floats x) { return (floats)((ints)x & INT32_MAX); }

// Magnitudes order as their bits do, and this way a NaN wins.
INLINE floats larger_magnitude(floats a, floats b) { return (floats)larger_ints((ints)a, (ints)b); }

// mix transforms blocks, and returns the scales that keep them within the bounds.
INLINE floats mix(const float *const x[LANES], const float *const factors[LANES], floats mixed[block_size]) {
  enum { runs = block_size / LANES };
  for (int run = 0; run < runs; run++) {
    floats inputs[LANES];
    EACH for (int b = 0; b < LANES; b++) {
      inputs[b] = AT(x[b] + run * LANES) * AT(factors[b] + run * LANES);
    }
    transpose(inputs);
    UNROLLED for (int step = 1; step < __builtin_ctz(LANES); step++) butterflies(inputs, LANES, 1 << step);
    EACH for (int i = 0; i < LANES; i++) mixed[run * LANES + i] = inputs[i];
  }
  floats most = {0}, squares[2] = {0};
  UNROLLED for (int pair = 0; pair < LANES / 2; pair++) {
    floats inputs[2 * runs], here = {0};
    EACH for (int i = 0; i < 2 * runs; i++) inputs[i] = mixed[i / 2 * LANES + 2 * pair + i % 2];
    UNROLLED for (int step = 1; step <= __builtin_ctz(runs); step++) butterflies(inputs, 2 * runs, 1 << step);
    // The last step makes a + b and a - b, whose sum is 2a.
    UNROLLED for (int i = 0; i < 2 * runs; i += 2) {
      const floats a = magnitude(inputs[i]), b = magnitude(inputs[i + 1]);
      most = larger_magnitude(most, a + larger_magnitude(a, b));
      here = add_product(add_product(here, a, a), b, b);
    }
    squares[pair % 2] += here;
    butterflies(inputs, 2 * runs, 1);
    EACH for (int i = 0; i < 2 * runs; i++) mixed[i / 2 * LANES + 2 * pair + i % 2] = inputs[i];
  }
  // Where squares leave the range of floats, the largest of 16 bounds their length.
  const floats length = choose((most > 1e-15f) & (most < 1e18f), square_root(2 * larger_magnitude(squares[0], squares[1])), 4 * most);
  // Rounding may add 1 to a pair's sum, and 2 to the length.
  return larger_magnitude(most * (1.f / 127), length * (1.f / 180));
}

// round_blocks writes the first so many.
INLINE void round_blocks(const floats mixed[block_size], floats scales, size_t count, input_block *blocks) {
  enum { groups = block_size / 4, stored = LANES < groups ? LANES : groups };
  // A block that is all but zero has no levels.
  const floats inverse = 1 / choose(scales > 1e-30f, scales, all(INFINITY));
  floats packed[LANES < groups ? groups : LANES] = {0};
  words totals[2] = {0};
  UNROLLED for (int group = 0; group < groups; group++) {
    words four = {0};
    UNROLLED for (int i = 3; i >= 0; i--) {
      const words biased = (words)add_product((floats)(float_bias + (ints){0}), mixed[4 * group + i], inverse);
      four = (four << 8) + biased, totals[i / 2] += biased;
    }
    // four is the levels packed as bytes, plus their biases. Adding 128 to each keeps a negative
    // one from borrowing from the next byte, and flipping each top bit takes that off again.
    packed[group] = (floats)((four + (0x80808080u - float_bias * 0x01010101u)) ^ 0x80808080u);
  }
  UNROLLED for (int group = 0; group < groups; group += LANES) {
    transpose(packed + group);
    EACH for (size_t b = 0; b < LANES; b++) {
      const floats levels = packed[group + b];
      if (b < count) memcpy(blocks[b].levels + 4 * group, &levels, 4 * stored);
    }
  }
  // Each total has 16 biases in it, which times level_offset are a multiple of 2^32, and so vanish.
  const words first = totals[0] * -level_offset, second = totals[1] * -level_offset;
  words starts = (first & 0xffff) | second << 16;
  if (WIDE_SUMS) starts = first + second + float_bias;
  scales *= 0x1p-15f;
  for (size_t b = 0; b < count; b++) blocks[b].scale = scales[b], blocks[b].start = starts[b];
}

LOOP void quantize(const float *x, size_t rows, size_t inputs, const float *factors, input_block *tile) {
  const size_t whole = inputs / block_size * block_size, count = (inputs + block_size - 1) / block_size * rows;
  float padded[most_tile_rows][block_size];
  for (size_t row = 0; whole < inputs && row < rows; row++) {
    memcpy(memset(padded[row], 0, sizeof *padded), x + row * inputs + whole, (inputs - whole) * sizeof(float));
  }
  for (size_t done = 0, row = 0, input = 0; done < count; done += LANES) {
    const float *from[LANES], *their_factors[LANES];
    for (size_t b = 0; b < LANES; b++) {
      from[b] = input < whole ? x + row * inputs + input : padded[row], their_factors[b] = factors + input;
      // Spare lanes repeat the last block.
      if (done + b + 1 < count && ++row == rows) row = 0, input += block_size;
    }
    _Alignas(64) floats mixed[block_size];
    round_blocks(mixed, mix(from, their_factors, mixed), least(LANES, count - done), tile + done);
  }
}
