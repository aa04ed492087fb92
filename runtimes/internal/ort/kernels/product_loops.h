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
  // For a row or two, the processor's own fetching is the fastest. The other ways fetch ahead.
  read_once,
  read_in_place,
  // The first tile of many keeps the weights as it widens them, and the others read those.
  read_and_keep,
  read_kept,
} reading;

// tile_form is known when a tile is compiled.
typedef struct {
  int rows, strips, format;
  reading how;
} tile_form;

// OPAQUE hides where a pointer came from, or GCC would keep one for each row and run out of registers.
#define OPAQUE(pointer) __asm__("" : "+r"(pointer))

// cursor is where a tile has got to. A row of x is at most two pitches past one of its pointers.
typedef struct {
  const float *x[(PRODUCT_ROWS + 2) / 3];
  const char *weights;
  float *kept;
  size_t x_pitch, strip_gap, panel_gap;
} cursor;

INLINE floats factor_of(const cursor *t, const int row) { return all(*(const float *)((const char *)t->x[row / 3] + row % 3 * t->x_pitch)); }

// weights_in is one vector of a line's outputs, for its first input or its second.
INLINE floats weights_in(const char *line, const int vector, const int second, const int format) {
  if (format == format_fp16) return widen_halves(line + 2 * (second * strip_width + vector * LANES));
  const words pairs = (words)AT(line + 4 * vector * LANES);
  return (floats)(format != format_bf16 ? pairs : second ? pairs & 0xffff0000 : pairs << 16);
}

INLINE floats next_weights(const cursor *t, const int vector, const int second, const tile_form f) {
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
INLINE void add_line(floats (*sums)[most_vectors], cursor *t, const tile_form f) {
  const int vectors = f.strips * strip_vectors, steps = f.format == format_bf16_products ? 1 : inputs_per_line(f.format);
  EVERY for (int second = 0; second < steps; second++) {
    floats held[PRODUCT_ROWS + most_vectors];
    if (f.rows < vectors) {
      EVERY for (int r = 0; r < f.rows; r++) held[r] = factor_of(t, r);
      EVERY for (int v = 0; v < vectors; v++) {
        const floats weights = next_weights(t, v, second, f);
        EVERY for (int r = 0; r < f.rows; r++) sums[r][v] = add_in(sums[r][v], held[r], weights, f.format);
      }
    } else {
      EVERY for (int v = 0; v < vectors; v++) held[v] = next_weights(t, v, second, f);
      EVERY for (int r = 0; r < f.rows; r++) {
        const floats factor = factor_of(t, r);
        EVERY for (int v = 0; v < vectors; v++) sums[r][v] = add_in(sums[r][v], factor, held[v], f.format);
      }
    }
    EVERY for (int r = 0; r < f.rows; r += 3) t->x[r / 3]++;
    if (f.how == read_and_keep || f.how == read_kept) t->kept += vectors * LANES;
  }
  t->weights += strip_line_bytes;
}

// run_tile leaves next at the rows after its own.
INLINE void run_tile(product_tile *next, const tile_form f) {
  const int vectors = f.strips * strip_vectors, lines_per_step = 4 / inputs_per_line(f.format);
  const float *x = next->x;
  size_t x_pitch = next->x_pitch;
#ifdef BF16_PRODUCTS
  _Alignas(64) float pairs[PRODUCT_ROWS][piece_inputs / 2];
  if (f.format == format_bf16_products) {
    for (int r = 0; r < f.rows; r++) round_pairs(x + r * x_pitch, next->inputs, pairs[r]);
    x = pairs[0], x_pitch = piece_inputs / 2;
  }
#endif
  cursor at = {{0}, next->weights, next->kept, x_pitch * sizeof(float), next->strip_gap, next->panel_gap};
  EVERY for (int r = 0; r < f.rows; r += 3) at.x[r / 3] = x + r * x_pitch;
  floats sums[PRODUCT_ROWS][most_vectors];
  EVERY for (int r = 0; r < f.rows; r++) {
    EVERY for (int v = 0; v < vectors; v++) {
      sums[r][v] = (floats){0};
      if (f.how != read_once && v % strip_vectors == 0) __builtin_prefetch(next->y + r * next->y_pitch + v * LANES, 1);
    }
  }
  // A tile that has a piece to itself must fetch as many lines as it reads.
  const int fetches = f.how == read_in_place ? lines_per_step * f.strips / 2 : 1;
  prefetcher ahead = next->ahead;
  size_t lines = next->inputs / inputs_per_line(f.format);
  for (; f.how != read_once && lines >= lines_per_step; lines -= lines_per_step, ahead.next += ahead.step) {
    EVERY for (int r = 0; r < f.rows; r += 3) OPAQUE(at.x[r / 3]);
    OPAQUE(ahead.next);
    EVERY for (int i = 0; i < fetches; i++) {
      __builtin_prefetch(ahead.next + i * strip_line_bytes, 0, 2);
      __builtin_prefetch(ahead.next + i * strip_line_bytes + at.strip_gap, 0, 2);
    }
    EVERY for (int i = 0; i < lines_per_step; i++) add_line(sums, &at, f);
  }
  for (; lines > 0; lines--) add_line(sums, &at, f);
  next->ahead.next = ahead.next;
  OPAQUE(next);
  const float *base = next->base;
  float *y = next->y;
  const size_t base_pitch = next->base_pitch, y_pitch = next->y_pitch;
  EVERY for (int r = 0; r < f.rows; r++, base += base_pitch, y += y_pitch) {
    EVERY for (int v = 0; v < vectors; v++) AT(y + v * LANES) = AT(base + v * LANES) + sums[r][v];
  }
  next->x += f.rows * next->x_pitch, next->base = base, next->y = y;
}

INLINE void run_tile_of(product_tile *t, size_t rows, const int format, const reading how) {
  switch (rows) {
#define CASE(n)                                                                      \
  case n:                                                                            \
    if (n <= PRODUCT_ROWS) run_tile(t, (tile_form){n, PRODUCT_STRIPS, format, how}); \
    break;
    CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8)
#undef CASE
  }
}

APART void multiply_kept(product_tile *t, size_t rows) { run_tile_of(t, rows, format_fp32, read_kept); }

APART void multiply_and_keep(product_tile *t, size_t rows, int format) {
  if (format == format_fp32) run_tile_of(t, rows, format_fp32, read_and_keep);
  if (format == format_fp16) run_tile_of(t, rows, format_fp16, read_and_keep);
  if (format == format_bf16) run_tile_of(t, rows, format_bf16, read_and_keep);
}

APART void multiply_in_place(product_tile *t, size_t rows, int format) {
  if (format == format_fp32) run_tile_of(t, rows, format_fp32, read_in_place);
  if (format == format_fp16) run_tile_of(t, rows, format_fp16, read_in_place);
  if (format == format_bf16) run_tile_of(t, rows, format_bf16, read_in_place);
#ifdef BF16_PRODUCTS
  if (format == format_bf16_products) run_tile_of(t, rows, format_bf16_products, read_in_place);
#endif
}

static inline size_t input_bytes(int format) { return format == format_fp32 ? strip_line_bytes : strip_line_bytes / 2; }

INLINE product_tile piece_of(const panel_product *p, size_t done, size_t strip, const int format) {
  float *y = p->y + strip * strip_width;
  return (product_tile){
      .x = p->x + done, .inputs = least(piece_inputs, p->inputs - done), .x_pitch = p->inputs, .y = y, .y_pitch = p->y_pitch,
      .base = done ? y : p->bias + strip * strip_width, .base_pitch = done ? p->y_pitch : 0,
      .weights = p->weights + strip * p->strip_gap + done * input_bytes(format),
      .strip_gap = p->strip_gap, .panel_gap = p->panel_gap,
  };
}

INLINE void multiply_few_rows(const panel_product *p, const int format) {
  for (size_t done = 0; done < p->inputs; done += piece_inputs) {
    product_tile t = piece_of(p, done, 0, format);
    if (p->rows == 2) run_tile(&t, (tile_form){2, 2, format, read_once});
    else if (p->panels == 1) run_tile(&t, (tile_form){1, 2, format, read_once});
    else if (p->panels == 2) run_tile(&t, (tile_form){1, 4, format, read_once});
    else run_tile(&t, (tile_form){1, 6, format, read_once});
  }
}

// multiply_many_rows fetches the next piece while it works on one, which at the end is the next panel's.
LOOP void multiply_many_rows(const panel_product *p) {
  const int format = p->format;
  _Alignas(64) float kept[piece_inputs * PRODUCT_STRIPS * strip_width];
  const size_t tiles = (p->rows + PRODUCT_ROWS - 1) / PRODUCT_ROWS, passes = tiles * 2 / PRODUCT_STRIPS;
  const size_t fewest_rows = p->rows / tiles, larger_tiles = p->rows % tiles;
  for (size_t done = 0; done < p->inputs; done += piece_inputs) {
    prefetcher ahead = {p->weights + (done + piece_inputs) * input_bytes(format), (4 * input_bytes(format) + passes - 1) / passes};
    for (size_t strip = 0; strip < 2; strip += PRODUCT_STRIPS) {
      product_tile t = piece_of(p, done, strip, format);
      t.kept = kept, t.ahead = ahead;
      for (size_t i = 0; i < tiles; i++) {
        // The first tile has the most else to do, so it gets the fewest rows.
        const size_t rows = fewest_rows + (i >= tiles - larger_tiles);
        if (tiles <= 2 || format == format_bf16_products) multiply_in_place(&t, rows, format);
        else if (i == 0) multiply_and_keep(&t, rows, format);
        else multiply_kept(&t, rows);
      }
      ahead = t.ahead;
    }
  }
}

LOOP void multiply(const panel_product *p) {
  if (p->rows > 2) multiply_many_rows(p);
  else if (p->format == format_fp32) multiply_few_rows(p, format_fp32);
  else if (p->format == format_fp16) multiply_few_rows(p, format_fp16);
#ifdef BF16_PRODUCTS
  else if (p->format == format_bf16_products) multiply_few_rows(p, format_bf16_products);
#endif
  else multiply_few_rows(p, format_bf16);
}

// normal_share is the normal distribution function, within 2e-7 (Abramowitz and Stegun, 7.1.26).
INLINE floats normal_share(floats x) {
  const floats t = 1 / (1 + (float)(.3275911 * M_SQRT1_2) * (floats)((ints)x & INT32_MAX));
  const floats series = t * (.254829592f + t * (-.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f))));
  const floats tail = .5f * series * decay(-.5f * x * x);
  return choose(x < 0, tail, 1 - tail);
}

INLINE floats activated(int kind, floats x) {
  if (kind == gate_none) return x;
  if (kind == gate_relu) return choose(x < 0, all(0), x);
  if (kind == gate_gelu) return x * normal_share(x);
  // The others are x times a sigmoid, since 1 + tanh(z) is twice that of 2z.
  floats z = x;
  if (kind == gate_tanh_gelu) z *= 1.5957691216f + 0.0713548163f * x * x;
  if (kind == gate_quick_gelu) z *= 1.702f;
  const floats small = decay((floats)((ints)z | INT32_MIN));
  return x * choose(x < 0, small, all(1)) / (1 + small);
}

LOOP void gate(int kind, float (*panel)[panel_width], size_t rows, float *y, size_t pitch) {
  for (size_t row = 0; row < rows; row++) {
    for (size_t i = 0; i < panel_width / 2; i += LANES) {
      AT(y + row * pitch + i) = activated(kind, AT(panel[row] + i)) * AT(panel[row] + panel_width / 2 + i);
    }
  }
}

INLINE void finish_rows(const int kind, float *sums, size_t pitch, size_t rows, const float *added, size_t added_pitch) {
  for (size_t row = 0; row < rows; row++, sums += pitch) {
    UNROLLED for (size_t i = 0; i < panel_width; i += LANES) {
      floats sum = AT(sums + i);
      if (added) sum += AT(added + row * added_pitch + i);
      AT(sums + i) = activated(kind, sum);
    }
  }
}

LOOP void finish_sums(int kind, float *sums, size_t pitch, size_t rows, const float *added, size_t added_pitch) {
  if (kind == gate_relu) finish_rows(gate_relu, sums, pitch, rows, added, added_pitch);
  else if (kind == gate_gelu) finish_rows(gate_gelu, sums, pitch, rows, added, added_pitch);
  else finish_rows(kind, sums, pitch, rows, added, added_pitch);
}
