// The products of attention: queries by a page of keys, and weights by a span of values.

// A product pauses to read ahead after each stretch of so many steps.
enum { product_width = 32, stretch_steps = 16, line_bytes = 64 };
_Static_assert(product_width == (int)page_keys && product_width == (int)value_columns, "keys and values share one product");

// page_fetcher asks for some pages, a few lines at a time, so that memory works while the products do.
typedef struct {
  const char *pages[span_pages];
  size_t count, page_bytes, lines_at_once;
  // Fetching has reached this offset in this page.
  size_t page, offset;
} page_fetcher;

INLINE void fetch_more(page_fetcher *f) {
  if (f->page == f->count) return;
  const char *page = f->pages[f->page];
  const size_t end = least(f->page_bytes, f->offset + f->lines_at_once * line_bytes);
  for (size_t offset = f->offset; offset < end; offset += 2 * line_bytes) {
    __builtin_prefetch(page + offset, 0, 2);
    __builtin_prefetch(page + offset + line_bytes, 0, 2);
  }
  f->offset = end == f->page_bytes ? 0 : end, f->page += end == f->page_bytes;
}

// word_product is y = a * b, product_width columns wide, summed over the steps from first up to end.
typedef struct {
  const float *a;
  // b is in panels of 1 << panel_shift steps.
  const float *panels[span_pages];
  float *y;
  size_t a_pitch, y_pitch, panel_shift, first, end;
  // resumes continues the sums of floats that are in y.
  bool resumes;
  // Sums of levels are multiplied by the unit of their row, and of their column if there is one.
  const float *row_units, *column_units;
  page_fetcher *fetcher;
} word_product;

INLINE floats add_words(floats sum, floats a, floats b, const bool narrow) {
  return narrow ? (floats)add_pair_products((ints)sum, (ints)a, (ints)b) : add_product(sum, a, b);
}

INLINE floats all_words(const float *word, const bool narrow) {
  return narrow ? (floats)(*(const int32_t __attribute__((may_alias)) *)word + (ints){0}) : all(*word);
}

// multiply_words takes a tile of y from this row on. Few rows of floats take more
// columns at once, since each sum waits for its last step.
INLINE void multiply_words(const word_product *p, size_t row, const int rows, const bool narrow) {
  const int vectors = rows <= 3 && !narrow && LANES < 16 ? 4 : 2;
  const size_t a_pitch = p->a_pitch, y_pitch = p->y_pitch;
  for (size_t column = 0; column < product_width; column += vectors * LANES) {
    floats sums[FLOAT_ROWS][4];
    float *y = p->y + row * y_pitch + column;
    UNROLLED for (int r = 0; r < rows; r++) {
      UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = !narrow && p->resumes ? AT(y + r * y_pitch + v * LANES) : all(0);
    }
    const float *a = p->a + row * a_pitch + p->first;
    for (size_t step = p->first; step < p->end;) {
      fetch_more(p->fetcher);
      const size_t panel = step >> p->panel_shift, stop = least(p->end, (step | (stretch_steps - 1)) + 1);
      const float *b = p->panels[panel] + (step - (panel << p->panel_shift)) * product_width + column;
      const float *last = a + (stop - step);
      do {
        floats across[4];
        UNROLLED for (int v = 0; v < vectors; v++) across[v] = AT(b + v * LANES);
        UNROLLED for (int r = 0; r < rows; r++) {
          const floats down = all_words(a + r * a_pitch, narrow);
          UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = add_words(sums[r][v], down, across[v], narrow);
        }
        b += product_width;
      } while (++a < last);
      step = stop;
    }
    UNROLLED for (int r = 0; r < rows; r++) {
      UNROLLED for (int v = 0; v < vectors; v++) {
        floats sum = sums[r][v];
        if (narrow) sum = __builtin_convertvector((ints)sum, floats) * p->row_units[row + r] * AT(p->column_units + column + v * LANES);
        AT(y + r * y_pitch + v * LANES) = sum;
      }
    }
  }
}

// multiply_tile takes at most FLOAT_ROWS rows.
LOOP void multiply_tile(const word_product *p, size_t row, size_t rows) {
  switch (rows) {
#define CASE(n) \
  case n: p->row_units ? multiply_words(p, row, n < FLOAT_ROWS ? n : FLOAT_ROWS, true) : multiply_words(p, row, n < FLOAT_ROWS ? n : FLOAT_ROWS, false); break;
    CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8)
#undef CASE
  }
}

// stretches_of is how often a product of so many rows and steps reads ahead.
static inline size_t stretches_of(size_t rows, size_t steps, bool narrow) {
  const size_t passes = product_width / (2 * LANES), last = rows % FLOAT_ROWS;
  const size_t last_passes = !last ? 0 : last <= 3 && !narrow && LANES < 16 ? passes / 2 : passes;
  return (rows / FLOAT_ROWS * passes + last_passes) * ((steps + stretch_steps - 1) / stretch_steps);
}
