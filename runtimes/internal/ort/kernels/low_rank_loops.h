// An adapter's update of a few rows. Each row's sums have one order, however many rows there are.

enum { ranks_at_once = 4 };

INLINE size_t number_bytes(const int format) { return format == format_fp32 ? 4 : 2; }

INLINE floats numbers_at(const char *numbers, size_t index, const int format) {
  const char *at = numbers + index * number_bytes(format);
  if (format == format_fp32) return AT(at);
  if (format == format_fp16) return widen_halves(at);
  uint16_t __attribute__((vector_size(2 * LANES))) narrow;
  memcpy(&narrow, at, sizeof narrow);
  return (floats)(__builtin_convertvector(narrow, words) << 16);
}

// project_down gives each row's scaled products with the rows of down from first on. Past the last, it repeats that.
INLINE void project_down(const update *u, const float *const *x, size_t first, float (*low)[most_update_rank], const int rows, const int format) {
  const size_t pitch = (u->inputs + strip_width - 1) / strip_width * strip_width, bytes = number_bytes(format);
  const char *down[ranks_at_once];
  floats sums[most_group_rows][ranks_at_once], values[most_group_rows];
  UNROLLED for (int j = 0; j < ranks_at_once; j++) {
    down[j] = u->down + least(first + j, u->rank - 1) * pitch * bytes;
    UNROLLED for (int r = 0; r < rows; r++) sums[r][j] = (floats){0};
  }
#define ADD_PRODUCTS(i)                                                                              \
  UNROLLED for (int j = 0; j < ranks_at_once; j++) {                                                 \
    __builtin_prefetch(down[j] + (i + ranks_at_once * pitch) * bytes);                               \
    const floats weights = numbers_at(down[j], i, format);                                           \
    UNROLLED for (int r = 0; r < rows; r++) sums[r][j] = add_product(sums[r][j], values[r], weights); \
  }
  size_t i = 0;
  for (; i + LANES <= u->inputs; i += LANES) {
    UNROLLED for (int r = 0; r < rows; r++) values[r] = AT(x[r] + i);
    ADD_PRODUCTS(i)
  }
  if (i < u->inputs) {
    UNROLLED for (int r = 0; r < rows; r++) {
      float rest[LANES] = {0};
      for (size_t k = i; k < u->inputs; k++) rest[k - i] = x[r][k];
      values[r] = AT(rest);
    }
    ADD_PRODUCTS(i)
  }
#undef ADD_PRODUCTS
  UNROLLED for (int r = 0; r < rows; r++) {
    UNROLLED for (int j = 0; j < ranks_at_once; j++) low[r][first + j] = total(sums[r][j]) * u->scale;
  }
}

INLINE void update_rows(const update *u, const float *const *x, float *const *y, const int rows, const int format) {
  enum { bytes_ahead = 4096 };
  float low[most_group_rows][most_update_rank];
  for (size_t first = 0; first < u->rank; first += ranks_at_once) project_down(u, x, first, low, rows, format);
  const char *up = u->up;
  for (size_t strip = 0; strip < u->strip_count; strip++) {
    const size_t column = (size_t)u->strips[strip] * strip_width;
    floats sums[most_group_rows][strip_vectors];
    UNROLLED for (int r = 0; r < rows; r++) {
      UNROLLED for (int v = 0; v < strip_vectors; v++) sums[r][v] = AT(y[r] + column + v * LANES);
    }
    for (size_t j = 0; j < u->rank; j++, up += strip_width * number_bytes(format)) {
      __builtin_prefetch(up + bytes_ahead);
      UNROLLED for (int v = 0; v < strip_vectors; v++) {
        const floats weights = numbers_at(up, v * LANES, format);
        UNROLLED for (int r = 0; r < rows; r++) sums[r][v] = add_product(sums[r][v], all(low[r][j]), weights);
      }
    }
    UNROLLED for (int r = 0; r < rows; r++) {
      UNROLLED for (int v = 0; v < strip_vectors; v++) AT(y[r] + column + v * LANES) = sums[r][v];
    }
  }
}

INLINE void update_rows_in(const update *u, const float *const *x, float *const *y, size_t rows, const int format) {
  if (rows == 1) update_rows(u, x, y, 1, format);
  if (rows == 2) update_rows(u, x, y, 2, format);
  if (rows == 3) update_rows(u, x, y, 3, format);
}

LOOP void add_update(const update *u, const float *const *x, float *const *y, size_t rows) {
  if (u->format == format_fp32) update_rows_in(u, x, y, rows, format_fp32);
  if (u->format == format_fp16) update_rows_in(u, x, y, rows, format_fp16);
  if (u->format == format_bf16) update_rows_in(u, x, y, rows, format_bf16);
}
