// A decoder's attention, which keeps its keys and values in a cache.
#include <string.h>

#include "operator.h"

typedef struct {
  // Each has a row for each new token. keys and values are null for a source.
  const float *queries, *keys, *values;
  size_t query_pitch, key_pitch;
  // The caches are [sequences, kv_heads, capacity, head_size].
  float *key_cache, *value_cache;
  // twins, if given, name for each sequence one whose cache holds the same.
  const int32_t *last_positions, *twins;
  const float *cos, *sin, *bias;
  float *results;
  size_t tokens, heads, kv_heads, capacity, head_size, window, bias_pitch, tasks_per_head;
  float scale;
} cached;

static const float *angles(const cached *a, const float *table, size_t position) {
  return table ? table + position * (a->head_size / 2) : NULL;
}

static void append_to_cache(void *job, size_t task) {
  const cached *a = job;
  const size_t sequence = task / a->kv_heads, head = task % a->kv_heads, size = a->head_size;
  for (size_t token = 0; token < a->tokens; token++) {
    const size_t position = a->last_positions[sequence] + 1 - a->tokens + token;
    const size_t from = (sequence * a->tokens + token) * a->key_pitch + head * size, to = (task * a->capacity + position) * size;
    loops.rotate(a->keys + from, (rotation){angles(a, a->cos, position), angles(a, a->sin, position)}, size, 1, a->key_cache + to);
    memcpy(a->value_cache + to, a->values + from, size * sizeof(float));
  }
}

// A task has some of the queries that share one sequence's head of keys.
static void attend_to_cache(void *job, size_t task) {
  const cached *a = job;
  const size_t cache = task / a->tasks_per_head, sequence = cache / a->kv_heads, group = a->heads / a->kv_heads;
  const size_t first = task % a->tasks_per_head * most_queries, size = a->head_size;
  query queries[most_queries];
  size_t count = 0;
  for (; count < most_queries && first + count < a->tokens * group; count++) {
    const size_t token = (first + count) / group, head = cache % a->kv_heads * group + (first + count) % group;
    const size_t row = sequence * a->tokens + token;
    const size_t end = a->last_positions[sequence] + 1 - (a->keys ? a->tokens - 1 - token : 0);
    queries[count] = (query){
        .vector = a->queries + row * a->query_pitch + head * size,
        .rotation = {angles(a, a->cos, end - 1), angles(a, a->sin, end - 1)},
        .bias = a->bias ? a->bias + ((sequence * a->heads + head) * a->tokens + token) * a->bias_pitch : NULL,
        .first = a->window && end > a->window ? end - a->window : 0, .end = end,
        .result = a->results + (row * a->heads + head) * size,
    };
  }
  const size_t start = (a->twins ? a->twins[sequence] * a->kv_heads + cache % a->kv_heads : cache) * a->capacity * size;
  const memory m = {a->key_cache + start, a->value_cache + start, .pitch = size, .head_size = size, .first = queries[0].first, .end = queries[count - 1].end};
  loops.attend(&(attention){.queries = queries, .count = count, .scale = a->scale, .memory = m});
}

// The queries are [sequences * new tokens, width]. When it is causal, keys and
// values come as they do, or beside them; otherwise the cache is only read.
// A bias is [sequences, heads, new tokens, keys]. The cache's outputs must be bound to the memory of its inputs.
static const char *cached_attention(call *c) {
  const tensor *queries = &c->inputs[0], *keys = &c->inputs[1], *values = &c->inputs[2], *key_cache = &c->inputs[3],
               *value_cache = &c->inputs[4], *last = &c->inputs[5], *cos = &c->inputs[6], *sin = &c->inputs[7],
               *bias = &c->inputs[8], *twins = &c->inputs[9];
  REQUIRE(queries->rank == 2 && key_cache->rank == 4 && key_cache->elements > 0 && value_cache->elements == key_cache->elements);
  const size_t sequences = key_cache->shape[0], rows = queries->shape[0];
  cached a = {
      .queries = queries->data, .query_pitch = queries->shape[1], .last_positions = last->data, .twins = twins->data,
      .cos = cos->data, .sin = sin->data, .bias = bias->data, .tokens = rows / sequences, .heads = c->with.heads,
      .kv_heads = key_cache->shape[1], .capacity = key_cache->shape[2], .head_size = key_cache->shape[3],
      .window = c->with.window, .bias_pitch = bias->rank == 4 ? bias->shape[3] : 0, .scale = c->with.scale,
  };
  const size_t width = a.heads * a.head_size, kv_width = a.kv_heads * a.head_size;
  REQUIRE(last->elements == sequences && a.tokens > 0 && rows % sequences == 0);
  REQUIRE(c->with.heads > 0 && a.heads <= a.query_pitch && a.heads % a.kv_heads == 0 && a.head_size <= most_head_size);
  REQUIRE(a.query_pitch == width + (c->with.causal && !keys->rank ? 2 * kv_width : 0));
  if (keys->rank) {
    REQUIRE(keys->elements == rows * kv_width && values->elements == keys->elements);
    a.keys = keys->data, a.values = values->data, a.key_pitch = kv_width;
  } else if (c->with.causal) {
    a.keys = a.queries + width, a.values = a.keys + kv_width, a.key_pitch = a.query_pitch;
  }
  size_t longest = 0;
  for (const int32_t *position = a.last_positions; position < a.last_positions + sequences; position++) {
    REQUIRE(*position >= 0 && *position < a.capacity && (!a.keys || *position + 1 >= a.tokens));
    longest = *position < longest ? longest : *position + 1;
  }
  REQUIRE(!a.twins || (twins->elements == sequences && !a.keys));
  for (size_t i = 0; a.twins && i < sequences; i++) REQUIRE(a.twins[i] >= 0 && a.twins[i] < sequences);
  REQUIRE(sin->elements == cos->elements);
  REQUIRE(!cos->rank || (cos->rank == 2 && cos->shape[0] >= longest && 2 * (size_t)cos->shape[1] == a.head_size));
  REQUIRE(!bias->rank || (a.bias_pitch >= longest && bias->shape[0] == sequences && bias->shape[1] == a.heads && bias->shape[2] == a.tokens));

  a.results = output(c, 0, (int64_t[]){rows, width}, 2);
  a.key_cache = output(c, 1, key_cache->shape, 4), a.value_cache = output(c, 2, key_cache->shape, 4);
  REQUIRE(a.results && a.key_cache == key_cache->data && a.value_cache == value_cache->data);
  if (a.keys) share(c, append_to_cache, &a, sequences * a.kv_heads, 32 * rows * kv_width);
  a.tasks_per_head = parts(a.tokens * a.heads / a.kv_heads, most_queries);
  share(c, attend_to_cache, &a, sequences * a.kv_heads * a.tasks_per_head, 4 * rows * width * longest);
  return NULL;
}

const operation cached_attention_operation = {"CachedAttention", "fffffifffi", "fff", cached_attention};
