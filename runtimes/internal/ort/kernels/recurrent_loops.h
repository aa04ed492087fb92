// The short convolution and the gated delta rule.

// read_lanes gives zeros past the count.
INLINE floats read_lanes(const float *x, ptrdiff_t count) {
  if (__builtin_expect(count >= LANES, 1)) return AT(x);
  floats some = {0};
  for (ptrdiff_t i = 0; i < count; i++) some[i] = x[i];
  return some;
}

INLINE void write_lanes(float *y, floats x, ptrdiff_t count) {
  if (__builtin_expect(count >= LANES, 1)) AT(y) = x;
  else for (ptrdiff_t i = 0; i < count; i++) y[i] = x[i];
}

INLINE floats times_own_sigmoid(floats x) {
  const floats small = decay((floats)((ints)x | INT32_MIN));
  return x * choose(x < 0, small, all(1)) / (1 + small);
}

LOOP void convolve(const convolution *given) {
  const convolution c = *given;
  const ptrdiff_t count = c.count;
  // A ring of the last inputs.
  _Alignas(64) float window[most_taps][convolved_channels];
  for (size_t tap = 0; tap + 1 < c.taps; tap++) {
    for (ptrdiff_t i = 0; i < count; i += LANES) AT(window[tap] + i) = read_lanes(c.state + tap * c.channels + i, count - i);
  }
  for (size_t token = 0; token < c.tokens; token++) {
    const float *x = c.x + token * c.channels * (c.gated ? 3 : 1);
    float *inputs[most_taps];
    for (size_t tap = 0; tap < c.taps; tap++) inputs[tap] = window[(token + tap) % c.taps];
    for (ptrdiff_t i = 0; i < count; i += LANES) {
      floats newest = read_lanes(x + i, count - i), sum = {0};
      if (c.gated) newest *= read_lanes(x + 2 * c.channels + i, count - i);
      AT(inputs[c.taps - 1] + i) = newest;
      if (c.bias) sum = read_lanes(c.bias + i, count - i);
      for (size_t tap = 0; tap < c.taps; tap++) sum = add_product(sum, read_lanes(c.weights + tap * c.channels + i, count - i), AT(inputs[tap] + i));
      if (c.gated) sum *= read_lanes(x + c.channels + i, count - i);
      else sum = times_own_sigmoid(sum);
      write_lanes(c.y + token * c.channels + i, sum, count - i);
    }
  }
  for (size_t tap = 0; tap + 1 < c.taps; tap++) memcpy(c.state + tap * c.channels, window[(c.tokens + tap) % c.taps], count * sizeof(float));
}

INLINE float sum_of_squares(const float *x, ptrdiff_t count) {
  floats sums = {0};
  for (ptrdiff_t i = 0; i < count; i += LANES) sums = add_product(sums, read_lanes(x + i, count - i), read_lanes(x + i, count - i));
  return total(sums);
}

// token_factors are what one token's update of every column shares. Queries and keys are used as they lie, and scaled here.
typedef struct {
  float decay, rate, key_scale, query_scale;
} token_factors;

INLINE token_factors factors_of(const delta_rule *d, size_t token) {
  const float least_square = 1e-6f, step = d->decays[token * d->rate_pitch] + d->decay_bias;
  const float log_decay = d->decay_scale * (step > 20 ? step : log1pf(expf(step)));
  return (token_factors){
      // A smaller decay would make subnormal numbers, which are slow.
      .decay = log_decay < -60 ? 0 : expf(log_decay),
      .rate = 1 / (1 + expf(-d->rates[token * d->rate_pitch])),
      .key_scale = 1 / sqrtf(sum_of_squares(d->keys + token * d->pitch, d->key_size) + least_square),
      .query_scale = 1 / sqrtf((sum_of_squares(d->queries + token * d->pitch, d->key_size) + least_square) * d->key_size),
  };
}

// update_strip takes some tokens through the strip of the matrix that starts at a column. One pass
// over it makes a token's update, its result, and what the matrix recalls for the next token's key.
INLINE void update_strip(const delta_rule *d, size_t column, size_t first, size_t count, const token_factors *factors) {
  const size_t size = d->key_size;
  const ptrdiff_t columns = d->value_size - column;
  float *strip = d->matrix + column * size;
  const float *key = d->keys + first * d->pitch;
  floats recalled[2] = {0};
  for (size_t i = 0; i < size; i++) {
    UNROLLED for (int v = 0; v < 2; v++) recalled[v] = add_product(recalled[v], AT(strip + (2 * i + v) * LANES), all(key[i]));
  }
  for (size_t token = first; token < first + count; token++, key += d->pitch) {
    const token_factors f = factors[token - first];
    const float *query = d->queries + token * d->pitch, *next_key = token + 1 < first + count ? key + d->pitch : key;
    floats change[2], result[2] = {0};
    UNROLLED for (int v = 0; v < 2; v++) {
      const floats value = read_lanes(d->values + token * d->pitch + column + v * LANES, columns - v * LANES);
      change[v] = add_product(value, recalled[v], all(-f.decay * f.key_scale)) * (f.rate * f.key_scale);
      recalled[v] = all(0);
    }
    for (size_t i = 0; i < size; i++) {
      const floats this_key = all(key[i]), this_query = all(query[i]), coming_key = all(next_key[i]);
      UNROLLED for (int v = 0; v < 2; v++) {
        float *cells = strip + (2 * i + v) * LANES;
        // Decoding waits for memory, so the next strip is on its way meanwhile.
        if (v * LANES % 16 == 0) __builtin_prefetch(cells + 2 * LANES * size);
        const floats updated = add_product(AT(cells) * f.decay, this_key, change[v]);
        AT(cells) = updated;
        result[v] = add_product(result[v], updated, this_query), recalled[v] = add_product(recalled[v], updated, coming_key);
      }
    }
    UNROLLED for (int v = 0; v < 2; v++) write_lanes(d->y + token * d->y_pitch + column + v * LANES, result[v] * f.query_scale, columns - v * LANES);
  }
}

INLINE void normalize_and_gate(const delta_rule *d, size_t token) {
  const ptrdiff_t size = d->value_size;
  float *y = d->y + token * d->y_pitch;
  const float *gates = d->gates + token * d->y_pitch, scale = 1 / sqrtf(sum_of_squares(y, size) / size + d->epsilon);
  for (ptrdiff_t i = 0; i < size; i += LANES) {
    write_lanes(y + i, read_lanes(y + i, size - i) * scale * read_lanes(d->gain + i, size - i) * times_own_sigmoid(read_lanes(gates + i, size - i)), size - i);
  }
}

// Columns never meet, so each strip stays in the nearest cache for a stretch of tokens.
LOOP void apply_delta_rule(const delta_rule *given) {
  enum { stretch = 32 };
  const delta_rule d = *given;
  for (size_t first = 0; first < d.tokens; first += stretch) {
    const size_t count = least(stretch, d.tokens - first);
    token_factors factors[stretch];
    for (size_t i = 0; i < count; i++) factors[i] = factors_of(&d, first + i);
    for (size_t column = 0; column < d.value_size; column += 2 * LANES) update_strip(&d, column, first, count, factors);
    for (size_t i = 0; i < count; i++) normalize_and_gate(&d, first + i);
  }
}
