// Products in float32. The file that includes this defines FLOAT_ROWS, the most
// rows whose sums fit in registers.

// tile is y = base + a * b, tile_width columns wide. Each pitch is between rows.
typedef struct {
  const float *a, *b, *base;
  float *y;
  size_t depth, a_pitch, a_step, b_pitch, base_pitch, y_pitch;
  prefetcher ahead;
} tile;

INLINE void multiply_rows(tile *t, const int rows) {
  floats sums[FLOAT_ROWS][2] = {0};
  const float *a = t->a, *b = t->b;
  const size_t a_pitch = t->a_pitch, a_step = t->a_step, b_pitch = t->b_pitch, step = t->ahead.step;
  const char *ahead = t->ahead.next;
  UNROLLED for (int r = 0; r < rows; r++) {
    __builtin_prefetch(t->y + r * t->y_pitch, 1);
    __builtin_prefetch(t->y + r * t->y_pitch + LANES, 1);
  }
  for (size_t left = t->depth; left > 0; left--, a += a_step, b += b_pitch, ahead += step) {
    __builtin_prefetch(ahead, 0, 2);
    __builtin_prefetch(ahead + 64, 0, 2);
    floats low = AT(b), high = AT(b + LANES);
    UNROLLED for (int r = 0; r < rows; r++) {
      const floats factor = all(a[r * a_pitch]);
      sums[r][0] = add_product(sums[r][0], factor, low);
      sums[r][1] = add_product(sums[r][1], factor, high);
    }
  }
  t->ahead.next = ahead;
  const float *base = t->base;
  float *y = t->y;
  const size_t base_pitch = t->base_pitch, y_pitch = t->y_pitch;
  UNROLLED for (int r = 0; r < rows; r++, base += base_pitch, y += y_pitch) {
    AT(y) = AT(base) + sums[r][0];
    AT(y + LANES) = AT(base + LANES) + sums[r][1];
  }
  t->a += rows * a_pitch, t->base = base, t->y = y;
}

static inline size_t float_tiles(size_t rows) { return (rows + FLOAT_ROWS - 1) / FLOAT_ROWS; }

// multiply_tiles takes any number of rows. A row's result never depends on how many.
LOOP void multiply_tiles(tile *t, size_t rows) {
  for (size_t i = 0, tiles = float_tiles(rows); i < tiles; i++) {
    switch (rows_of_tile(rows, tiles, i)) {
#define CASE(n) \
  case n: multiply_rows(t, n < FLOAT_ROWS ? n : FLOAT_ROWS); break;
      CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8)
#undef CASE
    }
  }
}

// multiply goes through the panel in pieces that stay in the nearest cache. It
// fetches the next piece while it works on one, which is the next panel's at the end.
LOOP void multiply(const panel_product *p) {
  enum { piece = 192, input_bytes = panel_width * sizeof(float) };
  const size_t passes = float_tiles(p->rows) * (panel_width / tile_width);
  // One pass reads nothing twice, and need only hide the memory's latency.
  const size_t lead = passes == 1 ? 32 : piece;
  for (size_t done = 0; done < p->inputs; done += piece) {
    const float *weights = (const float *)p->weights + done * panel_width;
    tile t = {
        .depth = least(piece, p->inputs - done), .a_pitch = p->inputs, .a_step = 1, .b_pitch = panel_width,
        .base_pitch = done ? p->y_pitch : 0, .y_pitch = p->y_pitch,
        .ahead = {(const char *)(weights + lead * panel_width), (input_bytes + passes - 1) / passes},
    };
    for (size_t column = 0; column < panel_width; column += tile_width) {
      t.a = (const float *)p->x + done, t.b = weights + column, t.y = p->y + column;
      t.base = done ? t.y : p->bias + column;
      multiply_tiles(&t, p->rows);
    }
  }
}

LOOP void gate(float (*panel)[panel_width], size_t rows, float *y, size_t pitch) {
  for (size_t row = 0; row < rows; row++) {
    for (size_t i = 0; i < panel_width / 2; i += LANES) {
      const floats x = AT(panel[row] + i), small = decay((floats)((ints)x | INT32_MIN));
      AT(y + row * pitch + i) = x * choose(x < 0, small, all(1)) / (1 + small) * AT(panel[row] + panel_width / 2 + i);
    }
  }
}
