// The products of attention: queries by a page of keys, and weights by a span of values.

// A product goes in panels of at most panel_steps, and reads ahead before each.
enum { product_width = 32, panel_steps = 32 };
_Static_assert(product_width == (int)page_keys && product_width == (int)value_columns, "keys and values share one product");

// attention_rows is the most rows whose sums fit in registers.
enum { attention_rows = LANES == 16 ? 8 : 6 };

// word_product is y = a * b, product_width columns wide, summed over the steps from first up to end.
typedef struct {
  // a is [panel][row][panel_steps]. Each panel of b is [step][product_width], with 1 << panel_shift steps.
  const float *a, *const *b;
  float *y;
  size_t a_panel_pitch, y_pitch, panel_shift, first, end;
  // Only so many columns matter. The others of y may be written or not.
  size_t columns;
  // resumes continues the sums of floats that are in y.
  bool resumes;
  // Sums of levels are multiplied by the unit of their row, and of their column if there is one.
  const float *row_units, *column_units;
  page_fetcher *fetcher;
} word_product;

// tile_sums has floats or levels, and the compiler drops the other.
typedef struct {
  floats floats[attention_rows][4];
  ints levels[attention_rows][2];
} tile_sums;

// Few rows of floats take more columns at once, since each sum waits for its last step.
static inline int tile_vectors(int rows, bool narrow) { return rows <= 3 && !narrow && LANES < 16 ? 4 : 2; }

// add_step holds the shorter side of the tile in registers.
INLINE void add_step(tile_sums *sums, const float *a, const float *b, const int rows, const bool narrow, const bool vnni) {
  if (tile_vectors(rows, narrow) == 4) {
    floats down[attention_rows];
    UNROLLED for (int r = 0; r < rows; r++) down[r] = all(a[r * panel_steps]);
    UNROLLED for (int v = 0; v < 4; v++) {
      const floats across = AT(b + v * LANES);
      UNROLLED for (int r = 0; r < rows; r++) sums->floats[r][v] = add_product(sums->floats[r][v], down[r], across);
    }
    return;
  }
  UNROLLED for (int r = 0; r < rows; r++) {
    int32_t word;
    memcpy(&word, a + r * panel_steps, sizeof word);
    UNROLLED for (int v = 0; v < 2; v++) {
      if (narrow) sums->levels[r][v] = add_pair_products(sums->levels[r][v], word + (ints){0}, *(const ints *)(b + v * LANES), vnni);
      if (!narrow) sums->floats[r][v] = add_product(sums->floats[r][v], all(a[r * panel_steps]), AT(b + v * LANES));
    }
  }
}

// multiply_words takes a tile of y from this row on.
INLINE void multiply_words(const word_product *p, size_t row, const int rows, const bool narrow, const bool vnni) {
  const int vectors = tile_vectors(rows, narrow);
  const size_t y_pitch = p->y_pitch;
  for (size_t column = 0; column < p->columns; column += vectors * LANES) {
    tile_sums sums;
    float *y = p->y + row * y_pitch + column;
    UNROLLED for (int r = 0; r < rows; r++) {
      UNROLLED for (int v = 0; v < vectors; v++) {
        if (narrow) sums.levels[r][v] = (ints){0};
        if (!narrow) sums.floats[r][v] = p->resumes ? AT(y + r * y_pitch + v * LANES) : all(0);
      }
    }
    for (size_t step = p->first; step < p->end;) {
      fetch_more(p->fetcher);
      const size_t panel = step >> p->panel_shift, start = panel << p->panel_shift, stop = least(p->end, (panel + 1) << p->panel_shift);
      const float *a = p->a + panel * p->a_panel_pitch + row * panel_steps + (step - start), *last = a + (stop - step);
      const float *b = p->b[panel] + (step - start) * product_width + column;
      do {
        add_step(&sums, a, b, rows, narrow, vnni);
        b += product_width;
      } while (++a < last);
      step = stop;
    }
    UNROLLED for (int r = 0; r < rows; r++) {
      UNROLLED for (int v = 0; v < vectors; v++) {
        floats *to = (floats *)(y + r * y_pitch + v * LANES);
        if (narrow) *to = __builtin_convertvector(sums.levels[r][v], floats) * p->row_units[row + r] * AT(p->column_units + column + v * LANES);
        if (!narrow) *to = sums.floats[r][v];
      }
    }
  }
}

INLINE void multiply_any_words(const word_product *p, size_t row, const int rows) {
  if (rows > attention_rows) return;
  if (!p->row_units) {
    multiply_words(p, row, rows, false, false);
  } else if (LANES > 4 && loops.vnni) {
    multiply_words(p, row, rows, true, true);
  } else {
    multiply_words(p, row, rows, true, false);
  }
}

// multiply_queries takes at most attention_rows rows.
LOOP void multiply_queries(const word_product *p, size_t row, size_t rows) {
  switch (rows) {
#define CASE(n) \
  case n: multiply_any_words(p, row, n); break;
    CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8)
#undef CASE
  }
}
