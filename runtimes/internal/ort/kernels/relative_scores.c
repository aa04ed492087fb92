#include "relative_scores.h"

#include <stdlib.h>
#include <string.h>

const char *open_relative_tables(const tensor inputs[3], size_t heads, size_t head_size, relative_tables *t) {
  const tensor *buckets = &inputs[0], *any = inputs[1].rank ? &inputs[1] : &inputs[2];
  if (!buckets->rank && !any->rank) return NULL;
  REQUIRE(buckets->elements % 2 == 1 && any->rank == 4 && any->shape[1] % 2 == 0);
  for (const tensor *table = inputs + 1; table < inputs + 3; table++) {
    REQUIRE(!table->rank || (table->rank == 4 && table->shape[0] == heads && table->shape[1] == any->shape[1]));
    REQUIRE(!table->rank || (table->shape[2] == head_size && table->shape[3] == strip_width));
  }
  *t = (relative_tables){buckets->data, inputs[1].data, inputs[2].data, buckets->elements / 2, any->shape[1], head_size};
  for (size_t i = 0; i < buckets->elements; i++) REQUIRE(t->buckets[i] >= 0 && t->buckets[i] < t->strips * strip_width);
  return NULL;
}

// Rows of a power of two would all fall into a few sets of the cache.
static size_t pitch_for(size_t columns) { return (parts(columns, 16) | 1) * 16; }

// workspace has most_queries rows of vectors, and of their products with each bucket's.
typedef struct {
  float *vectors, *products;
  size_t pitch;
} workspace;

// multiply_by_buckets leaves out the panels that none of so many buckets is in.
static void multiply_by_buckets(const relative_tables *t, const float *table, const head_rows *h, const float *rows, size_t count,
                                const int32_t *buckets, size_t bucket_count, const workspace *w) {
  static const float no_bias[panel_width];
  const size_t size = t->head_size, strip = size * strip_width;
  int32_t low = INT32_MAX, high = 0;
  for (size_t i = 0; i < bucket_count; i++) low = buckets[i] < low ? buckets[i] : low, high = buckets[i] > high ? buckets[i] : high;
  for (size_t row = 0; row < count; row++) memcpy(w->vectors + row * size, rows + row * h->pitch, size * sizeof(float));
  for (size_t panel = low / panel_width; panel <= high / panel_width; panel++) {
    loops.multiply(&(panel_product){
        .x = w->vectors, .bias = no_bias, .y = w->products + panel * panel_width, .rows = count, .panels = 1, .inputs = size, .y_pitch = w->pitch,
        .weights = (const char *)(table + (h->head * t->strips + 2 * panel) * strip), .strip_gap = strip * sizeof(float), .format = format_fp32,
    });
  }
}

float *relative_scores(const relative_tables *t, const head_rows *h, size_t first, size_t count, size_t *pitch) {
  const size_t length = h->length, score_pitch = *pitch = pitch_for(length), product_pitch = pitch_for(t->strips * strip_width);
  float *scores = malloc((count * score_pitch + most_queries * (product_pitch + t->head_size)) * sizeof(float));
  if (!scores) return NULL;
  float *products = scores + count * score_pitch;
  const workspace w = {products + most_queries * product_pitch, products, product_pitch};
  // The bucket of query i and key j is buckets[j - i].
  const int32_t *buckets = t->buckets + t->reach - first;

  if (t->for_queries) {
    multiply_by_buckets(t, t->for_queries, h, h->queries + first * h->pitch, count, buckets - (count - 1), length + count - 1, &w);
    for (size_t i = 0; i < count; i++) {
      const int32_t *own = buckets - i;
      for (size_t j = 0; j < length; j++) scores[i * score_pitch + j] = products[i * product_pitch + own[j]];
    }
  } else {
    memset(scores, 0, count * score_pitch * sizeof(float));
  }
  for (size_t key = 0; t->for_keys && key < length; key += most_queries) {
    const size_t keys = length - key < most_queries ? length - key : most_queries;
    multiply_by_buckets(t, t->for_keys, h, h->keys + key * h->pitch, keys, buckets + key - (count - 1), keys + count - 1, &w);
    for (size_t i = 0; i < count; i++) {
      const int32_t *own = buckets + key - i;
      for (size_t j = 0; j < keys; j++) scores[i * score_pitch + key + j] += products[j * product_pitch + own[j]];
    }
  }
  return scores;
}
