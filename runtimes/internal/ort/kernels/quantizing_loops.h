// Turns rows of inputs into blocks of levels, within the bounds in quantized.h.
// It takes LANES blocks at once, so that what is found of each block has a lane.

enum { block_vectors = block_size / LANES };
static const int32_t lane_numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#define LANE_NUMBERS (*(const ints *)lane_numbers)
#define EACH_LANE _Pragma("GCC unroll 16")

// swapped exchanges the lanes that are so far apart, which is a power of two.
INLINE floats swapped(floats x, const int distance) {
#ifdef __clang__
  floats y = x;
  EACH_LANE for (int lane = 0; lane < LANES; lane++) y[lane] = x[lane ^ distance];
  return y;
#else
  return __builtin_shuffle(x, LANE_NUMBERS ^ distance);
#endif
}

// blended has the lanes of b whose numbers have this bit, and the other lanes of a.
INLINE floats blended(floats a, floats b, const int bit) {
#ifdef __clang__
  return choose((LANE_NUMBERS & bit) == 0, a, b);
#else
  return __builtin_shuffle(a, b, LANE_NUMBERS + (LANE_NUMBERS & bit) * (LANES / bit));
#endif
}

INLINE floats magnitude(floats x) { return (floats)((ints)x & INT32_MAX); }

// Magnitudes order as their bits do, and this way a NaN wins.
INLINE floats larger_magnitude(floats a, floats b) { return (floats)larger_ints((ints)a, (ints)b); }

typedef enum { by_magnitude, by_float_sum, by_integer_sum } joining;

// fold joins each block's lanes that are so far apart, and puts two blocks in a vector.
// Once that is done for every distance, lane i of x[0] is about block i.
INLINE void fold(floats x[LANES], const int distance, const joining how) {
  EACH_LANE for (int i = 0; i < LANES; i++) {
    if (i & distance) continue;
    const floats a = blended(x[i], x[i + distance], distance), b = swapped(blended(x[i + distance], x[i], distance), distance);
    if (how == by_magnitude) x[i] = larger_magnitude(a, b);
    else if (how == by_float_sum) x[i] = a + b;
    else x[i] = (floats)((words)a + (words)b);
  }
}

// fold_halves leaves only distance 2, which parts the inputs that meet in different sums.
INLINE void fold_halves(floats x[LANES], const joining how) {
  fold(x, 1, how);
  if (LANES > 4) fold(x, 4, how);
  if (LANES > 8) fold(x, 8, how);
}

// scales_for_pairs keep each level, and the sum of each pair, within 127 before rounding.
INLINE floats scales_for_pairs(const float *const x[LANES]) {
  floats most[LANES];
  EACH_LANE for (int b = 0; b < LANES; b++) {
    UNROLLED for (int v = 0; v < block_vectors; v++) {
      const floats values = AT(x[b] + v * LANES), here = larger_magnitude(magnitude(values), magnitude(values + swapped(values, 1)));
      most[b] = v ? larger_magnitude(most[b], here) : here;
    }
  }
  fold_halves(most, by_magnitude), fold(most, 2, by_magnitude);
  return most[0] * (1.f / 127);
}

// A block that is all but zero has no levels.
INLINE floats inverses(floats scales) { return 1 / choose(scales > 1e-30f, scales, all(INFINITY)); }

// widened_for_length leaves room for rounding, which lengthens 16 levels by at most 2.
INLINE floats widened_for_length(const float *const x[LANES], floats scales) {
  float factors[LANES];
  AT(factors) = inverses(scales) * (1.f / 180);
  floats squares[LANES];
  EACH_LANE for (int b = 0; b < LANES; b++) {
    UNROLLED for (int v = 0; v < block_vectors; v++) {
      const floats part = AT(x[b] + v * LANES) * factors[b];
      squares[b] = add_product(v ? squares[b] : all(0), part, part);
    }
  }
  fold_halves(squares, by_float_sum), fold(squares, 2, by_magnitude);
  return scales * square_root(larger_magnitude(squares[0], all(1)));
}

// start_of_sums takes totals of levels, whose high bits are float_bias's and overflow harmlessly.
INLINE ints start_of_sums(floats totals[LANES]) {
  fold_halves(totals, by_integer_sum);
  UNROLLED for (int i = 0; i <= 2; i += 2) {
    const words undone = (words)totals[i] * -level_offset;
    totals[i] = WIDE_SUMS ? (floats)undone : blended((floats)(undone & 0xffff), (floats)(undone << 16), 2);
  }
  fold(totals, 2, by_integer_sum);
  return (ints)totals[0] + (WIDE_SUMS ? float_bias : 0);
}

// round_blocks writes the first so many.
INLINE void round_blocks(const float *const x[LANES], floats scales, size_t count, input_block *blocks) {
  float factors[LANES];
  AT(factors) = inverses(scales);
  floats totals[LANES];
  EACH_LANE for (size_t b = 0; b < LANES; b++) {
    ints levels[block_vectors];
    words total = {0};
    UNROLLED for (int v = 0; v < block_vectors; v++) {
      total += (words)(levels[v] = (ints)add_product((floats)(float_bias + (ints){0}), AT(x[b] + v * LANES), all(factors[b])));
    }
    totals[b] = (floats)total;
    if (b < count) store_low_bytes(blocks[b].levels, levels);
  }
  const ints starts = start_of_sums(totals);
  scales *= 0x1p-15f;
  for (size_t b = 0; b < count; b++) blocks[b].scale = scales[b], blocks[b].start = starts[b];
}

// mix is the fast Walsh-Hadamard transform of a block times its factors.
INLINE const float *mix(const float *x, const float *factors, float *y) {
  floats mixed[block_vectors];
  UNROLLED for (int v = 0; v < block_vectors; v++) {
    mixed[v] = AT(x + v * LANES) * AT(factors + v * LANES);
    UNROLLED for (int step = 0; step < __builtin_ctz(LANES); step++) {
      mixed[v] = add_product(swapped(mixed[v], 1 << step), mixed[v], blended(all(1), all(-1), 1 << step));
    }
  }
  UNROLLED for (int step = 0; step < __builtin_ctz(block_vectors); step++) {
    UNROLLED for (int v = 0; v < block_vectors; v++) {
      if (v & 1 << step) continue;
      const floats a = mixed[v], b = mixed[v | 1 << step];
      mixed[v] = a + b, mixed[v | 1 << step] = a - b;
    }
  }
  UNROLLED for (int v = 0; v < block_vectors; v++) AT(y + v * LANES) = mixed[v];
  return y;
}

LOOP void quantize(const float *x, size_t rows, size_t inputs, const float *factors, input_block *tile) {
  const size_t whole = inputs / block_size * block_size, count = (inputs + block_size - 1) / block_size * rows;
  _Alignas(64) float padded[most_tile_rows][block_size], mixed[LANES][block_size];
  for (size_t row = 0; whole < inputs && row < rows; row++) {
    memcpy(memset(padded[row], 0, sizeof *padded), x + row * inputs + whole, (inputs - whole) * sizeof(float));
  }
  for (size_t done = 0, row = 0, input = 0; done < count; done += LANES) {
    const float *from[LANES];
    for (int b = 0; b < LANES; b++) {
      from[b] = input < whole ? x + row * inputs + input : input < inputs ? padded[row] : from[0];
      if (factors && input < inputs) from[b] = mix(from[b], factors + input, mixed[b]);
      if (++row == rows) row = 0, input += block_size;
    }
    round_blocks(from, widened_for_length(from, scales_for_pairs(from)), least(LANES, count - done), tile + done);
  }
}
