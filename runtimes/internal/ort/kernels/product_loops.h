// Dense layers in float32. The file that includes this defines widen_halves, and
// the largest tile whose sums fit in registers: PRODUCT_ROWS by PRODUCT_STRIPS.
// With BF16_PRODUCTS it defines round_pairs and add_bf16_products too.
//
// Every path adds up a piece's products in order, and adds the pieces in order to
// the bias. So a result depends neither on the rows nor on how the weights are stored.

enum {
  // So many inputs of a tile's strips stay in the nearest cache once they are widened.
  piece_inputs = 192,
  strip_vectors = strip_width / LANES,
  most_vectors = most_panels_at_once * panel_width / LANES,
  // The sums of so many rows of a whole panel fit in registers.
  few_rows = PRODUCT_ROWS * PRODUCT_STRIPS / 2,
};

// EVERY is UNROLLED, for as many as most_vectors.
#define EVERY _Pragma("GCC unroll 24")
// A function stays APART from callers that would leave it too few registers.
#define APART LOOP __attribute__((noinline))

typedef uint32_t words __attribute__((vector_size(4 * LANES)));

// product_tile is y = base + x * weights, over one piece. Each pitch is between rows.
typedef struct {
  const float *x, *base;
  float *y, *kept;
  const char *weights;
  size_t inputs, x_pitch, base_pitch, y_pitch, strip_gap, panel_gap;
  // ahead takes a step for every four inputs.
  prefetcher ahead;
} product_tile;

typedef enum {
  // Weights that are read once are best left to the processor to fetch.
  read_once,
  // The first tile of many keeps the weights as it widens them, and the others read those.
  read_and_keep,
  read_kept,
  read_again,
} reading;

// tile_form is known when a tile is compiled.
typedef struct {
  int rows, strips, format;
  reading how;
} tile_form;

// weights_in is one vector of a line's outputs, for its first input or its second.
INLINE floats weights_in(const char *line, const int vector, const int second, const int format) {
  if (format == format_fp16) return widen_halves(line + 2 * (second * strip_width + vector * LANES));
  const words pairs = (words)AT(line + 4 * vector * LANES);
  return (floats)(format != format_bf16 ? pairs : second ? pairs & 0xffff0000 : pairs << 16);
}

INLINE floats next_weights(const product_tile *t, const int vector, const int second, const tile_form f) {
  if (f.how == read_kept) return AT(t->kept + vector * LANES);
  const int strip = vector / strip_vectors;
  const floats weights = weights_in(t->weights + strip / 2 * t->panel_gap + strip % 2 * t->strip_gap, vector % strip_vectors, second, f.format);
  if (f.how == read_and_keep) AT(t->kept + vector * LANES) = weights;
  return weights;
}

INLINE floats add_in(floats sum, floats x, floats weights, const int format) {
#ifdef BF16_PRODUCTS
  if (format == format_bf16_products) return add_bf16_products(sum, x, weights);
#endif
  return add_product(sum, x, weights);
}

// add_line takes the products of the next line. It holds in registers whichever are fewer, rows or vectors.
INLINE void add_line(floats (*sums)[most_vectors], product_tile *t, const tile_form f) {
  const int vectors = f.strips * strip_vectors, steps = f.format == format_bf16_products ? 1 : inputs_per_line(f.format);
  EVERY for (int second = 0; second < steps; second++) {
    floats held[PRODUCT_ROWS + most_vectors];
    if (f.rows < vectors) {
      EVERY for (int r = 0; r < f.rows; r++) held[r] = all(t->x[r * t->x_pitch]);
      EVERY for (int v = 0; v < vectors; v++) {
        const floats weights = next_weights(t, v, second, f);
        EVERY for (int r = 0; r < f.rows; r++) sums[r][v] = add_in(sums[r][v], held[r], weights, f.format);
      }
    } else {
      EVERY for (int v = 0; v < vectors; v++) held[v] = next_weights(t, v, second, f);
      EVERY for (int r = 0; r < f.rows; r++) {
        const floats factor = all(t->x[r * t->x_pitch]);
        EVERY for (int v = 0; v < vectors; v++) sums[r][v] = add_in(sums[r][v], factor, held[v], f.format);
      }
    }
    t->x++;
    if (f.how == read_and_keep || f.how == read_kept) t->kept += vectors * LANES;
  }
  t->weights += strip_line_bytes;
}

// run_tile leaves next at the rows after its own.
INLINE void run_tile(product_tile *next, const tile_form f) {
  const int vectors = f.strips * strip_vectors, lines_per_step = 4 / inputs_per_line(f.format);
  product_tile t = *next;
#ifdef BF16_PRODUCTS
  _Alignas(64) float pairs[PRODUCT_ROWS][piece_inputs / 2];
  if (f.format == format_bf16_products) {
    for (int r = 0; r < f.rows; r++) round_pairs(t.x + r * t.x_pitch, t.inputs, pairs[r]);
    t.x = pairs[0], t.x_pitch = piece_inputs / 2;
  }
#endif
  floats sums[PRODUCT_ROWS][most_vectors];
  EVERY for (int r = 0; r < f.rows; r++) {
    EVERY for (int v = 0; v < vectors; v++) {
      sums[r][v] = (floats){0};
      if (f.how != read_once && v % strip_vectors == 0) __builtin_prefetch(t.y + r * t.y_pitch + v * LANES, 1);
    }
  }
  size_t lines = t.inputs / inputs_per_line(f.format);
  for (; f.how != read_once && lines >= lines_per_step; lines -= lines_per_step, t.ahead.next += t.ahead.step) {
    __builtin_prefetch(t.ahead.next, 0, 2);
    __builtin_prefetch(t.ahead.next + t.strip_gap, 0, 2);
    EVERY for (int i = 0; i < lines_per_step; i++) add_line(sums, &t, f);
  }
  for (; lines > 0; lines--) add_line(sums, &t, f);
  const float *base = next->base;
  float *y = next->y;
  const size_t base_pitch = next->base_pitch, y_pitch = next->y_pitch;
  EVERY for (int r = 0; r < f.rows; r++, base += base_pitch, y += y_pitch) {
    EVERY for (int v = 0; v < vectors; v++) AT(y + v * LANES) = AT(base + v * LANES) + sums[r][v];
  }
  next->x += f.rows * next->x_pitch, next->base = base, next->y = y, next->ahead.next = t.ahead.next;
}

INLINE void run_tile_of(product_tile *t, size_t rows, const int strips, const int format, const reading how) {
  switch (rows) {
#define CASE(n)                                                                                               \
  case n:                                                                                                     \
    if (n * strips <= PRODUCT_ROWS * PRODUCT_STRIPS) run_tile(t, (tile_form){n, strips, format, how}); \
    break;
    CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8)
#undef CASE
  }
}

APART void multiply_kept(product_tile *t, size_t rows) { run_tile_of(t, rows, PRODUCT_STRIPS, format_fp32, read_kept); }

APART void multiply_and_keep(product_tile *t, size_t rows, int format) {
  if (format == format_fp32) run_tile_of(t, rows, PRODUCT_STRIPS, format_fp32, read_and_keep);
  if (format == format_fp16) run_tile_of(t, rows, PRODUCT_STRIPS, format_fp16, read_and_keep);
  if (format == format_bf16) run_tile_of(t, rows, PRODUCT_STRIPS, format_bf16, read_and_keep);
}

INLINE product_tile piece_of(const panel_product *p, size_t done, size_t strip, const int format) {
  float *y = p->y + strip * strip_width;
  return (product_tile){
      .x = p->x + done, .inputs = least(piece_inputs, p->inputs - done), .x_pitch = p->inputs, .y = y, .y_pitch = p->y_pitch,
      .base = done ? y : p->bias + strip * strip_width, .base_pitch = done ? p->y_pitch : 0,
      .weights = p->weights + strip * p->strip_gap + done / inputs_per_line(format) * strip_line_bytes,
      .strip_gap = p->strip_gap, .panel_gap = p->panel_gap,
  };
}

INLINE void multiply_few_rows(const panel_product *p, const int format) {
  for (size_t done = 0; done < p->inputs; done += piece_inputs) {
    product_tile t = piece_of(p, done, 0, format);
    if (p->rows > 1) run_tile_of(&t, p->rows, 2, format, read_once);
    else if (p->panels == 1) run_tile(&t, (tile_form){1, 2, format, read_once});
    else if (p->panels == 2) run_tile(&t, (tile_form){1, 4, format, read_once});
    else run_tile(&t, (tile_form){1, 6, format, read_once});
  }
}

// multiply_many_rows fetches the next piece while it works on one, which at the end is the next panel's.
INLINE void multiply_many_rows(const panel_product *p, const int format) {
  _Alignas(64) float kept[piece_inputs * PRODUCT_STRIPS * strip_width];
  const size_t tiles = (p->rows + PRODUCT_ROWS - 1) / PRODUCT_ROWS, passes = tiles * 2 / PRODUCT_STRIPS;
  const size_t fewest_rows = p->rows / tiles, larger_tiles = p->rows % tiles, input_bytes = strip_line_bytes / inputs_per_line(format);
  for (size_t done = 0; done < p->inputs; done += piece_inputs) {
    prefetcher ahead = {p->weights + (done + piece_inputs) * input_bytes, (4 * input_bytes + passes - 1) / passes};
    for (size_t strip = 0; strip < 2; strip += PRODUCT_STRIPS) {
      product_tile t = piece_of(p, done, strip, format);
      t.kept = kept, t.ahead = ahead;
      for (size_t i = 0; i < tiles; i++) {
        const size_t rows = fewest_rows + (i < larger_tiles);
        if (format == format_bf16_products) run_tile_of(&t, rows, PRODUCT_STRIPS, format, read_again);
        else if (i == 0) multiply_and_keep(&t, rows, format);
        else multiply_kept(&t, rows);
      }
      ahead = t.ahead;
    }
  }
}

INLINE void multiply_in(const panel_product *p, const int format) {
  if (p->rows <= few_rows) multiply_few_rows(p, format);
  else multiply_many_rows(p, format);
}

LOOP void multiply(const panel_product *p) {
  if (p->format == format_fp32) multiply_in(p, format_fp32);
  if (p->format == format_fp16) multiply_in(p, format_fp16);
  if (p->format == format_bf16) multiply_in(p, format_bf16);
#ifdef BF16_PRODUCTS
  if (p->format == format_bf16_products) multiply_in(p, format_bf16_products);
#endif
}

LOOP void gate(float (*panel)[panel_width], size_t rows, float *y, size_t pitch) {
  for (size_t row = 0; row < rows; row++) {
    for (size_t i = 0; i < panel_width / 2; i += LANES) {
      const floats x = AT(panel[row] + i), small = decay((floats)((ints)x | INT32_MIN));
      AT(y + row * pitch + i) = x * choose(x < 0, small, all(1)) / (1 + small) * AT(panel[row] + panel_width / 2 + i);
    }
  }
}
