// Products in integers. The file that includes this defines QUANTIZED_ROWS, and
// how its processor adds up four products of bytes: weights, dot_start and dot.

LOOP void quantize(const float *x, size_t inputs, int bits, char *blocks, size_t pitch) {
  const size_t size = block_size(bits);
  for (size_t done = 0; done < inputs; done += size, blocks += pitch) {
    const float *values = x + done;
    float padded[64];
    if (inputs - done < size) {
      memset(padded, 0, sizeof padded);
      values = memcpy(padded, values, (inputs - done) * sizeof(float));
    }
    // Magnitudes order as their bits do, and this way a NaN wins.
    ints largest = {0};
    for (size_t i = 0; i < size; i += LANES) {
      ints magnitude = (ints)AT(values + i) & INT32_MAX;
      largest = (ints)choose(magnitude > largest, (floats)magnitude, (floats)largest);
    }
    const float scale = ((floats)(ints){largest_lane(largest)})[0] / 127;
    const float inverse = scale > 1e-30f ? 1 / scale : 0;
    floats sum = {0};
    for (size_t i = 0; i < size; i += LANES) {
      const float rounder = 0x1.8p23f;
      floats shifted = AT(values + i) * inverse + rounder;
      store_low_bytes(blocks + sizeof(block_header) + i, (ints)shifted);
      sum += shifted - rounder;
    }
    const float correction = -total(sum) * (1 << (bits - 1));
    *(block_header *)blocks = (block_header){scale, isnan(correction) ? 0 : correction};
  }
}

INLINE void multiply_quantized_rows(const quantized_panel *p, size_t first_row, size_t column, prefetcher *ahead,
                                    const int rows, const int bits) {
  const size_t row_bytes = row_block_bytes(bits), x_pitch = p->all_rows * row_bytes, step = ahead->step;
  const char *x = (const char *)p->x + first_row * row_bytes, *next = ahead->next;
  const float *block = (const float *)p->weights + column;
  floats sums[QUANTIZED_ROWS][2] = {0};
  for (int r = 0; r < rows; r++) {
    __builtin_prefetch(p->y + (first_row + r) * p->y_pitch + column, 1);
    __builtin_prefetch(p->y + (first_row + r) * p->y_pitch + column + LANES, 1);
  }
  for (size_t left = p->blocks; left > 0; left--, x += x_pitch, block += panel_block_bytes(bits) / sizeof(float)) {
    ints dots[QUANTIZED_ROWS][2];
    UNROLLED for (int r = 0; r < rows; r++) dots[r][0] = dots[r][1] = dot_start((const block_header *)(x + r * row_bytes));
    _Pragma("GCC unroll 16") for (int group = 0; group < block_size(bits) / 4; group++) {
      const float *codes = block + (1 + group * bits / 8) * panel_width;
      if (group * bits % 8 == 0) {
        __builtin_prefetch(next, 0, 2);
        __builtin_prefetch(next + 64, 0, 2);
        next += step;
      }
      weights halves[2];
      UNROLLED for (int half = 0; half < 2; half++) {
        ints bytes = (ints)AT(codes + half * LANES);
        if (bits == 4) bytes = (bytes >> group % 2 * 4) & 0x0f0f0f0f;
        halves[half] = weights_of(bytes, bits);
      }
      UNROLLED for (int r = 0; r < rows; r++) {
        int32_t levels;
        memcpy(&levels, x + r * row_bytes + sizeof(block_header) + 4 * group, sizeof levels);
        UNROLLED for (int half = 0; half < 2; half++) dots[r][half] = dot(dots[r][half], halves[half], levels + (ints){0});
      }
    }
    __builtin_prefetch(next, 0, 2);
    __builtin_prefetch(next + 64, 0, 2);
    next += step;
    UNROLLED for (int r = 0; r < rows; r++) {
      const float scale = ((const block_header *)(x + r * row_bytes))->scale;
      UNROLLED for (int half = 0; half < 2; half++) {
        sums[r][half] += __builtin_convertvector(dots[r][half], floats) * (AT(block + half * LANES) * scale);
      }
    }
  }
  ahead->next = next;
  UNROLLED for (int r = 0; r < rows; r++) {
    UNROLLED for (int half = 0; half < 2; half++) {
      AT(p->y + (first_row + r) * p->y_pitch + column + half * LANES) = sums[r][half] + AT(p->bias + column + half * LANES);
    }
  }
}

// multiply_quantized fetches the next panel while it works on this one.
LOOP void multiply_quantized(const quantized_panel *p) {
  const size_t tiles = (p->rows + QUANTIZED_ROWS - 1) / QUANTIZED_ROWS, passes = tiles * (panel_width / tile_width);
  prefetcher ahead = {(const char *)p->weights + p->blocks * panel_block_bytes(p->bits), (4 * panel_width + passes - 1) / passes};
  for (size_t column = 0; column < panel_width; column += tile_width) {
    for (size_t i = 0, row = 0; i < tiles; row += rows_of_tile(p->rows, tiles, i++)) {
      switch (rows_of_tile(p->rows, tiles, i)) {
#define CASE(n)                                                                                          \
  case n:                                                                                                \
    if (n <= QUANTIZED_ROWS && p->bits == 8) multiply_quantized_rows(p, row, column, &ahead, n, 8);      \
    else if (n <= QUANTIZED_ROWS) multiply_quantized_rows(p, row, column, &ahead, n, 4);                 \
    break;
        CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6)
#undef CASE
      }
    }
  }
}
