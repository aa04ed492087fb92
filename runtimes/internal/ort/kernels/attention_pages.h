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
  if (2 * by.pairs < size) {
    for (; i + LANES <= size; i += LANES) AT(y + i) = AT(x + i) * scale;
    for (; i < size; i++) y[i] = x[i] * scale;
  }
  const size_t half = size / 2;
  for (i = 0; i + LANES <= by.pairs; i += LANES) {
    const floats low = AT(x + i), high = AT(x + half + i), cos = AT(by.cos + i), sin = AT(by.sin + i);
    AT(y + i) = (low * cos - high * sin) * scale, AT(y + half + i) = (high * cos + low * sin) * scale;
  }
  for (; i < by.pairs; i++) {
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
    store_token(m, position, t->keys + from, t->values + from, rotation_at(t->tables, position));
  }
}

// widen_panel gives its full width to a panel of values that has fewer columns.
LOOP void widen_panel(const float *values, size_t steps, size_t columns, float *panel) {
  memset(panel, 0, steps * value_columns * sizeof(float));
  for (size_t step = 0; step < steps; step++) memcpy(panel + step * value_columns, values + step * columns, columns * sizeof(float));
}
