// A decoder's attention: rows of any lengths, each with its own blocks of a cache.
#include <stdlib.h>

#include "paged_cache.h"

enum {
  most_rows = 1 << 14,
  // A row's queries for one head of keys are taken in pieces of so many.
  piece_queries = 48,
  // A head of one piece is split into its spans unless each thread has work for so many like it.
  tasks_per_thread = 4,
  stack_summary_floats = 1 << 14,
};

// row_plan is a row's tokens, and how its work is divided.
typedef struct {
  // Its new tokens start at this one of the step. Together they see the keys from first up to end.
  uint32_t token, tokens, first, end;
  // Each head has a task for each piece or, if the row is split, for each span.
  uint32_t tasks_per_head;
  bool split;
  size_t first_task, first_summary;
} row_plan;

typedef struct {
  paged_cache cache;
  // Each has a row for each new token. keys and values are null if the cache has them already.
  const float *queries, *keys, *values;
  rotation rotary;
  const float *bias;
  float *results, *summaries;
  row_plan *rows;
  size_t query_pitch, key_pitch, group, window, distances, tasks, summary_count;
  float scale;
  bool causal;
} step;

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static size_t first_seen(const step *s, size_t end) { return s->window && end > s->window ? end - s->window : 0; }
static size_t end_seen(const step *s, const row_plan *row, size_t token) { return row->end - (s->causal ? row->tokens - 1 - token : 0); }
static size_t queries_of(const step *s, const row_plan *row) { return row->tokens * s->group; }
static bool is_one_piece(const step *s, const row_plan *row) { return queries_of(s, row) <= piece_queries; }

static new_tokens new_tokens_of(const step *s, const row_plan *row, size_t head) {
  const size_t start = row->token * s->key_pitch + head * s->cache.head_size;
  return (new_tokens){s->keys + start, s->values + start, s->key_pitch, row->end - row->tokens, s->rotary};
}

// store_long_row comes before any attention, since each piece of such a row reads the others' tokens.
static void store_long_row(void *job, size_t task) {
  const step *s = job;
  const size_t index = task / s->cache.heads, head = task % s->cache.heads;
  const row_plan *row = &s->rows[index];
  const memory m = head_memory(&s->cache, index, head, row->first, row->end);
  const new_tokens tokens = new_tokens_of(s, row, head);
  if (!is_one_piece(s, row)) loops.store_tokens(&m, &tokens, m.first, m.end);
}

// portion is a task's work: some of the queries that share a row's head of keys, and some of those keys.
typedef struct {
  const row_plan *row;
  size_t head, first_query, count;
  memory memory;
} portion;

static portion portion_of(const step *s, size_t task) {
  const row_plan *row = s->rows;
  for (size_t count = s->cache.rows; count > 1; count -= count / 2) row += row[count / 2].first_task <= task ? count / 2 : 0;
  const size_t part = (task - row->first_task) % row->tasks_per_head;
  portion p = {.row = row, .head = (task - row->first_task) / row->tasks_per_head, .count = queries_of(s, row)};
  size_t first, end;
  if (row->split) {
    const size_t start = (row->first / span_keys + part) * span_keys;
    first = part ? start : row->first, end = smaller(row->end, start + span_keys);
  } else {
    // Later pieces see more keys. They go first, so that the threads end together.
    p.first_query = (row->tasks_per_head - 1 - part) * piece_queries, p.count = smaller(piece_queries, p.count - p.first_query);
    first = first_seen(s, end_seen(s, row, p.first_query / s->group)), end = end_seen(s, row, (p.first_query + p.count - 1) / s->group);
  }
  p.memory = head_memory(&s->cache, row - s->rows, p.head, first, end);
  return p;
}

static float *result_of(const step *s, const row_plan *row, size_t token, size_t query_head) {
  return s->results + ((row->token + token) * s->cache.heads * s->group + query_head) * s->cache.head_size;
}

// summaries_of are those of a split row's queries, for its nth task.
static float *summaries_of(const step *s, const row_plan *row, size_t nth) {
  return s->summaries + (row->first_summary + nth * queries_of(s, row)) * summary_floats(s->cache.head_size);
}

static void attend_to_portion(void *job, size_t task) {
  const step *s = job;
  const portion p = portion_of(s, task);
  const bool stores = s->keys && is_one_piece(s, p.row);
  const new_tokens tokens = stores ? new_tokens_of(s, p.row, p.head) : (new_tokens){0};
  query queries[piece_queries];
  for (size_t i = 0, token = p.first_query / s->group, member = p.first_query % s->group; i < p.count; i++) {
    const size_t head = p.head * s->group + member, end = end_seen(s, p.row, token);
    queries[i] = (query){
        .vector = s->queries + (p.row->token + token) * s->query_pitch + head * s->cache.head_size,
        .rotation = rotation_at(s->rotary, end - 1),
        .bias = s->bias ? s->bias + head * s->distances : NULL, .first = first_seen(s, end), .end = end,
        .result = result_of(s, p.row, token, head),
    };
    if (++member == s->group) member = 0, token++;
  }
  loops.attend(&(attention){
      .queries = queries, .count = p.count, .scale = s->scale, .distances = s->distances, .memory = p.memory, .new_tokens = stores ? &tokens : NULL,
      .next = task + 1 < s->tasks ? portion_of(s, task + 1).memory : (memory){0},
      .summaries = p.row->split ? summaries_of(s, p.row, task - p.row->first_task) : NULL,
  });
}

static void join_split_row(void *job, size_t task) {
  const step *s = job;
  const row_plan *row = &s->rows[task / s->cache.heads];
  const size_t head = task % s->cache.heads, size = s->cache.head_size, count = queries_of(s, row);
  for (size_t i = 0; row->split && i < count; i++) {
    loops.join_spans(summaries_of(s, row, head * row->tasks_per_head) + i * summary_floats(size), count * summary_floats(size),
                     row->tasks_per_head, size, result_of(s, row, i / s->group, head * s->group + i % s->group));
  }
}

// work_of is about the multiplications for one head of a row. Reading a key costs as much as a few queries.
static size_t work_of(const step *s, const row_plan *row) {
  return 2 * (queries_of(s, row) + 4) * (row->end - row->first) * s->cache.head_size;
}

static const char *attend_to_rows(call *c, step *s) {
  const size_t heads = s->cache.heads, size = s->cache.head_size, threads = c->pool->threads;
  size_t work = 0, long_tokens = 0;
  for (const row_plan *row = s->rows; row < s->rows + s->cache.rows; row++) work += heads * work_of(s, row);
  for (row_plan *row = s->rows; row < s->rows + s->cache.rows; row++) {
    const size_t spans = parts(row->end, span_keys) - row->first / span_keys;
    row->split = is_one_piece(s, row) && spans > 1 && threads > 1 && work_of(s, row) * tasks_per_thread * threads > work;
    row->tasks_per_head = row->split ? spans : parts(queries_of(s, row), piece_queries);
    row->first_task = s->tasks, s->tasks += heads * row->tasks_per_head;
    row->first_summary = s->summary_count, s->summary_count += row->split ? heads * spans * queries_of(s, row) : 0;
    long_tokens += s->keys && !is_one_piece(s, row) ? row->tokens : 0;
  }
  _Alignas(64) float on_stack[stack_summary_floats];
  const size_t floats = s->summary_count * summary_floats(size);
  s->summaries = floats <= stack_summary_floats ? on_stack : aligned_alloc(64, floats * sizeof(float));
  if (!s->summaries) return "out of memory";
  if (long_tokens) share(c, store_long_row, s, s->cache.rows * heads, 32 * long_tokens * heads * size);
  share(c, attend_to_portion, s, s->tasks, work);
  if (floats) share(c, join_split_row, s, s->cache.rows * heads, 4 * floats);
  if (s->summaries != on_stack) free(s->summaries);
  return NULL;
}

// read_rows takes each row's first token, and how many tokens it has in the cache.
static const char *read_rows(step *s, const int32_t *starts, const int32_t *pasts, size_t tokens, size_t positions) {
  REQUIRE(starts[0] == 0 && starts[s->cache.rows] == tokens);
  for (size_t i = 0; i < s->cache.rows; i++) {
    REQUIRE(starts[i] <= starts[i + 1] && pasts[i] >= (s->causal ? 0 : 1));
    row_plan *row = &s->rows[i];
    *row = (row_plan){.token = starts[i], .tokens = starts[i + 1] - starts[i]};
    if (!row->tokens) continue;
    row->end = (uint32_t)pasts[i] + (s->causal ? row->tokens : 0), row->first = first_seen(s, end_seen(s, row, 0));
    REQUIRE(!s->rotary.cos || row->end <= positions);
    CHECK(check_blocks(&s->cache, i, row->first, row->end));
  }
  return NULL;
}

// The first ten inputs are those of CUDA's operator. Queries are [tokens, width].
// When it is causal, keys and values come as they do, or beside them, and the
// cache's outputs must be bound to the memory of its inputs. Queries that come
// alone are of tokens that an earlier layer stored. Unless it is causal, each row's
// past is only read. A bias is [heads, distances].
static const char *paged_attention(call *c) {
  const tensor *queries = &c->inputs[0], *keys = &c->inputs[1], *values = &c->inputs[2], *key_cache = &c->inputs[3],
               *starts = &c->inputs[5], *pasts = &c->inputs[6], *cos = &c->inputs[8], *sin = &c->inputs[9], *bias = &c->inputs[10];
  step s = {.queries = queries->data, .rotary = {cos->data, sin->data}, .bias = bias->data, .window = c->with.window, .scale = c->with.scale};
  CHECK(open_cache(c, key_cache, &c->inputs[4], &c->inputs[7], &s.cache));
  REQUIRE(queries->rank == 2 && c->with.window >= 0);
  REQUIRE(c->with.heads > 0 && c->with.heads <= queries->shape[1] && c->with.heads % s.cache.heads == 0);
  const size_t tokens = queries->shape[0], width = c->with.heads * s.cache.head_size, kv_width = s.cache.heads * s.cache.head_size;
  s.query_pitch = queries->shape[1], s.group = c->with.heads / s.cache.heads;
  s.causal = c->with.causal;
  const bool joined = s.causal && !keys->rank && s.query_pitch != width;
  REQUIRE(s.query_pitch == width + (joined ? 2 * kv_width : 0));
  REQUIRE(c->with.causal || !(keys->rank || cos->rank || bias->rank || s.window));
  REQUIRE(values->elements == keys->elements && (!keys->rank || keys->elements == tokens * kv_width));
  if (keys->rank) {
    s.keys = keys->data, s.values = values->data, s.key_pitch = kv_width;
  } else if (joined) {
    s.keys = s.queries + width, s.values = s.keys + kv_width, s.key_pitch = s.query_pitch;
  }
  REQUIRE(sin->elements == cos->elements);
  REQUIRE(!cos->rank || (cos->rank == 2 && cos->elements > 0 && s.cache.head_size % 2 == 0 && 2 * (size_t)cos->shape[1] <= s.cache.head_size));
  s.rotary.pairs = cos->rank ? cos->shape[1] : 0;
  REQUIRE(!bias->rank || (bias->rank == 2 && bias->shape[0] == c->with.heads && bias->shape[1] > 0));
  s.distances = bias->rank ? bias->shape[1] : 0;
  REQUIRE(s.cache.rows > 0 && s.cache.rows <= most_rows && starts->elements == s.cache.rows + 1 && pasts->elements == s.cache.rows);
  row_plan rows[s.cache.rows];
  s.rows = rows;
  CHECK(read_rows(&s, starts->data, pasts->data, tokens, cos->rank ? cos->shape[0] : 0));
  if (s.keys) CHECK(claim_cache(c, 1, key_cache, &s.cache));
  s.results = output(c, 0, (int64_t[]){tokens, width}, 2);
  return s.results && tokens ? attend_to_rows(c, &s) : NULL;
}

const operation paged_attention_operation = {"PagedAttention", "fffffiiifff", "fff", paged_attention};
