// Attention takes keys a block at a time, and rescales what it has summed when a
// larger score comes, so that its memory does not grow with the context.

enum { key_block = 128 };
// lowest_score is finite, so that a block with no visible key weighs nothing.
static const float lowest_score = -1e30f;

LOOP void rotate(const float *x, const float *cos, const float *sin, size_t size, float *y) {
  if (!cos) {
    memcpy(y, x, size * sizeof(float));
    return;
  }
  const size_t half = size / 2;
  size_t i = 0;
  for (; i + LANES <= half; i += LANES) {
    AT(y + i) = AT(x + i) * AT(cos + i) - AT(x + half + i) * AT(sin + i);
    AT(y + half + i) = AT(x + half + i) * AT(cos + i) + AT(x + i) * AT(sin + i);
  }
  for (; i < half; i++) {
    y[i] = x[i] * cos[i] - x[half + i] * sin[i];
    y[half + i] = x[half + i] * cos[i] + x[i] * sin[i];
  }
}

// add_values is result = result * kept + the weighted values, so many vectors wide.
INLINE void add_values(float *result, float kept, const float *shares, size_t count, const float *values, size_t pitch,
                       const int vectors) {
  floats sums[4] = {0};
  for (size_t key = 0; key < count; key++, values += pitch) {
    UNROLLED for (int v = 0; v < vectors; v++) {
      __builtin_prefetch(values + 16 * pitch + v * LANES);
      sums[v] += shares[key] * AT(values + v * LANES);
    }
  }
  UNROLLED for (int v = 0; v < vectors; v++) AT(result + v * LANES) = AT(result + v * LANES) * kept + sums[v];
}

// attend_alone spreads a head over the lanes. It suits decoding, which waits on memory.
LOOP void attend_alone(const query *q, const memory *m) {
  const size_t size = m->head_size, pitch = m->pitch, whole = size / LANES * LANES;
  float vector[most_head_size], shares[key_block], best = lowest_score, weight = 0;
  rotate(q->vector, q->cos, q->sin, size, vector);
  memset(q->result, 0, size * sizeof(float));
  for (size_t first = q->first; first < q->end; first += key_block) {
    const size_t count = least(key_block, q->end - first);
    const float *keys = m->keys + first * pitch, *values = m->values + first * pitch, before = best;
    for (size_t key = 0; key < count; key++, keys += pitch) {
      floats products = {0};
      for (size_t i = 0; i < whole; i += LANES) {
        __builtin_prefetch(keys + 16 * pitch + i);
        __builtin_prefetch(values + key * pitch + i, 0, 2);
        products += AT(vector + i) * AT(keys + i);
      }
      float score = total(products);
      for (size_t i = whole; i < size; i++) score += vector[i] * keys[i];
      shares[key] = score = score * m->scale + (q->bias ? q->bias[first + key] : 0);
      best = score > best ? score : best;
    }
    for (size_t key = count; key % LANES; key++) shares[key] = -INFINITY;
    floats weights = {0};
    for (size_t key = 0; key < count; key += LANES) weights += AT(shares + key) = decay(AT(shares + key) - best);
    const float kept = decay(all(before - best))[0];
    weight = weight * kept + total(weights);

    size_t i = 0;
    for (; i + 4 * LANES <= size; i += 4 * LANES) add_values(q->result + i, kept, shares, count, values + i, pitch, 4);
    for (; i < whole; i += LANES) add_values(q->result + i, kept, shares, count, values + i, pitch, 1);
    for (; i < size; i++) {
      q->result[i] *= kept;
      for (size_t key = 0; key < count; key++) q->result[i] += shares[key] * values[key * pitch + i];
    }
  }
  size_t i = 0;
  for (; i < whole; i += LANES) AT(q->result + i) /= weight;
  for (; i < size; i++) q->result[i] /= weight;
}

// adjust_scores adds a query's bias to its lane, and hides the keys that it may not see.
LOOP void adjust_scores(const query *q, size_t first, size_t end, float *lane) {
  for (size_t key = first; q->bias && key < least(end, q->end); key++) lane[(key - first) * tile_width] += q->bias[key];
  for (size_t key = first; key < least(end, q->first); key++) lane[(key - first) * tile_width] = -INFINITY;
  for (size_t key = q->end > first ? q->end : first; key < end; key++) lane[(key - first) * tile_width] = -INFINITY;
}

// attend_together gives each query a lane, which makes both steps matrix products.
LOOP void attend_together(const query *queries, size_t count, const memory *m) {
  static const float zeros[tile_width];
  const size_t size = m->head_size;
  __attribute__((aligned(64))) float vectors[size][tile_width], results[size][tile_width], shares[key_block][tile_width];
  memset(vectors, 0, sizeof vectors);
  memset(results, 0, sizeof results);
  size_t start = SIZE_MAX, end = 0;
  for (const query *q = queries; q < queries + count; q++) {
    float rotated[size];
    rotate(q->vector, q->cos, q->sin, size, rotated);
    for (size_t i = 0; i < size; i++) vectors[i][q - queries] = rotated[i] * m->scale;
    start = least(start, q->first), end = q->end > end ? q->end : end;
  }

  floats best[2] = {all(lowest_score), all(lowest_score)}, weight[2] = {0};
  for (size_t first = start; first < end; first += key_block) {
    const size_t keys = least(key_block, end - first);
    tile scoring = {
        .a = m->keys + first * m->pitch, .a_pitch = m->pitch, .a_step = 1, .b = vectors[0], .b_pitch = tile_width, .depth = size,
        .base = zeros, .y = shares[0], .y_pitch = tile_width, .ahead = {(const char *)zeros},
    };
    multiply_tiles(&scoring, keys);
    for (size_t lane = 0; lane < count; lane++) adjust_scores(queries + lane, first, first + keys, &shares[0][lane]);
    for (int half = 0; half < 2; half++) {
      floats now = best[half], weights = {0};
      for (size_t key = 0; key < keys; key++) now = larger(AT(&shares[key][half * LANES]), now);
      for (size_t key = 0; key < keys; key++) weights += AT(&shares[key][half * LANES]) = decay(AT(&shares[key][half * LANES]) - now);
      const floats kept = decay(best[half] - now);
      for (size_t i = 0; i < size; i++) AT(&results[i][half * LANES]) *= kept;
      best[half] = now, weight[half] = weight[half] * kept + weights;
    }
    tile summing = {
        .a = m->values + first * m->pitch, .a_pitch = 1, .a_step = m->pitch, .b = shares[0], .b_pitch = tile_width, .depth = keys,
        .base = results[0], .base_pitch = tile_width, .y = results[0], .y_pitch = tile_width, .ahead = {(const char *)zeros},
    };
    multiply_tiles(&summing, size);
  }
  for (size_t i = 0; i < size; i++) AT(results[i]) /= weight[0], AT(results[i] + LANES) /= weight[1];
  for (size_t lane = 0; lane < count; lane++) {
    float *result = queries[lane].result;
    for (size_t i = 0; i < size; i++) result[i] = results[i][lane];
  }
}

LOOP void attend(const query *queries, size_t count, const memory *m) {
  if (count > tile_width / 4) {
    attend_together(queries, count, m);
    return;
  }
  for (size_t i = 0; i < count; i++) attend_alone(queries + i, m);
}
