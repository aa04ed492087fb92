// Lays keys and values out as attention.h says.

// ONCE keeps one copy of a function, so that all its callers round alike.
#if __has_attribute(noclone)
#define ONCE LOOP __attribute__((noinline, noclone))
#else
#define ONCE LOOP __attribute__((noinline))
#endif

static inline size_t greatest(size_t a, size_t b) { return a > b ? a : b; }

// most_level leaves room for rounding. Where a vector's length, or the sum of some
// weights, is at most so many units, no sum of products of levels passes 32 bits.
static const float most_level = 32700;

ONCE void rotate(const float *x, rotation by, size_t size, float scale, float *y) {
  size_t i = 0;
  if (!by.cos) {
    for (; i + LANES <= size; i += LANES) AT(y + i) = AT(x + i) * scale;
    for (; i < size; i++) y[i] = x[i] * scale;
    return;
  }
  const size_t half = size / 2;
  for (; i + LANES <= half; i += LANES) {
    const floats low = AT(x + i), high = AT(x + half + i), cos = AT(by.cos + i), sin = AT(by.sin + i);
    AT(y + i) = (low * cos - high * sin) * scale, AT(y + half + i) = (high * cos + low * sin) * scale;
  }
  for (; i < half; i++) {
    y[i] = (x[i] * by.cos[i] - x[half + i] * by.sin[i]) * scale;
    y[half + i] = (x[half + i] * by.cos[i] + x[i] * by.sin[i]) * scale;
  }
}

// narrow_in_place turns a vector into half as many words, and returns their unit,
// which is finite only if the vector is.
ONCE float narrow_in_place(float *x, size_t size) {
  floats squares = {0};
  size_t i = 0;
  for (; i + LANES <= size; i += LANES) squares += AT(x + i) * AT(x + i);
  float sum = total(squares) + 1e-30f;
  for (; i < size; i++) sum += x[i] * x[i];
  const float length = __builtin_sqrtf(sum), unit = length * (1 / most_level), levels = most_level / length;
  const size_t half = size / 2;
  for (i = 0; i + LANES <= half; i += LANES) AT(x + i) = pair_of(AT(x + i) * levels, AT(x + half + i) * levels);
  for (; i < half; i++) x[i] = pair_of(all(x[i] * levels), all(x[half + i] * levels))[0];
  return unit;
}

static inline size_t value_steps(bool narrow) { return narrow ? page_keys / 2 : page_keys; }

LOOP void store_key(const memory *m, float *page, size_t token, const float *key, rotation by) {
  float words[m->head_size + 1];
  rotate(key, by, m->head_size, 1, words);
  if (m->narrow) words[m->head_size / 2] = narrow_in_place(words, m->head_size);
  for (size_t i = 0, count = words_of_token(m->head_size, m->narrow); i < count; i++) memcpy(page + i * page_keys + token, words + i, 4);
}

LOOP void store_narrow_value(float *page, size_t token, const float *value, size_t size) {
  const size_t half = size / 2, steps = value_steps(true);
  float words[size];
  memcpy(words, value, sizeof words);
  page[half * page_keys + token] = narrow_in_place(words, size);
  for (size_t start = 0; start < size; start += value_columns) {
    const size_t columns = least(value_columns, size - start);
    char *to = (char *)(page + start * steps + token % steps * columns) + token / steps * 2;
    for (size_t i = start; i < start + columns; i++, to += 4) memcpy(to, (char *)words + (i < half ? 4 * i : 4 * (i - half) + 2), 2);
  }
}

LOOP void store_token(const memory *m, size_t position, const float *key, const float *value, rotation by) {
  const size_t size = m->head_size, offset = page_offset(m, position), token = position % page_keys;
  store_key(m, m->keys + offset, token, key, by);
  if (m->narrow) {
    store_narrow_value(m->values + offset, token, value, size);
    return;
  }
  for (size_t start = 0; start < size; start += value_columns) {
    const size_t columns = least(value_columns, size - start);
    memcpy(m->values + offset + start * page_keys + token * columns, value + start, columns * sizeof(float));
  }
}

LOOP void store_tokens(const memory *m, const new_tokens *t, size_t first, size_t end) {
  for (size_t position = greatest(first, t->first); position < end; position++) {
    const size_t from = (position - t->first) * t->pitch;
    store_token(m, position, t->keys + from, t->values + from, rotation_at(t->tables, position, m->head_size));
  }
}

// pack_keys makes a page of at most page_keys rows. It leaves the rest as it is.
LOOP void pack_keys(const float *rows, size_t pitch, size_t count, size_t size, float *page) {
  typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));
  for (size_t token = 0; token < least(page_keys, count); token += 4) {
    const float *from[4];
    UNROLLED for (int r = 0; r < 4; r++) from[r] = rows + least(token + r, count - 1) * pitch;
    size_t i = 0;
    for (; i + 4 <= size; i += 4) {
      const quad a = *(quad *)(from[0] + i), b = *(quad *)(from[1] + i), c = *(quad *)(from[2] + i), d = *(quad *)(from[3] + i);
      const quad ab = {a[0], b[0], a[1], b[1]}, cd = {c[0], d[0], c[1], d[1]}, AB = {a[2], b[2], a[3], b[3]}, CD = {c[2], d[2], c[3], d[3]};
      float *to = page + i * page_keys + token;
      *(quad *)to = (quad){ab[0], ab[1], cd[0], cd[1]}, *(quad *)(to + page_keys) = (quad){ab[2], ab[3], cd[2], cd[3]};
      *(quad *)(to + 2 * page_keys) = (quad){AB[0], AB[1], CD[0], CD[1]}, *(quad *)(to + 3 * page_keys) = (quad){AB[2], AB[3], CD[2], CD[3]};
    }
    for (; i < size; i++) *(quad *)(page + i * page_keys + token) = (quad){from[0][i], from[1][i], from[2][i], from[3][i]};
  }
}

// pack_values makes a panel of full width from rows that have so many columns.
LOOP void pack_values(const float *rows, size_t pitch, size_t count, size_t columns, float *panel) {
  if (columns < value_columns) memset(panel, 0, count * value_columns * sizeof(float));
  for (; count > 0; count--, rows += pitch, panel += value_columns) {
    if (columns < value_columns) {
      memcpy(panel, rows, columns * sizeof(float));
    } else {
      UNROLLED for (int i = 0; i < value_columns; i += LANES) AT(panel + i) = AT(rows + i);
    }
  }
}
