// An encoder's attention, over whole sequences that lie end to end, unpadded.
#include <stdlib.h>
#include <string.h>

#include "relative_scores.h"

// piece is some of the queries that share a head of keys, of the sequence that starts at a row.
// They count by token, and within a token by head.
typedef struct {
  size_t row, length, first;
  // page is the sequence's first, among one head's.
  size_t page;
} piece;

typedef struct {
  const float *queries, *keys, *values, *bias;
  rotation rotary;
  relative_tables relative;
  piece *pieces;
  // pages has each head's keys and then its values, for the sequences that share pages among their pieces.
  float *results, *pages;
  size_t kv_heads, group, head_size, query_pitch, key_pitch, pieces_per_head, pages_per_head, bias_side, window;
  float scale;
  bool causal, out_of_memory;
} batch;

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

static size_t first_seen(const batch *a, size_t token) { return a->window && token >= a->window ? token + 1 - a->window : 0; }

static size_t end_seen(const batch *a, size_t token, size_t length) {
  return a->causal ? token + 1 : a->window && a->window < length - token ? token + a->window : length;
}

// A piece that sees few keys lays them out for itself, in its core's cache, which is faster than sharing them.
static bool shares_pages(const batch *a, size_t length) {
  enum { most_repeats = 3, most_own_floats = 1 << 15 };
  const size_t tokens = parts(most_queries, a->group), seen = a->window ? smaller(length, tokens + 2 * a->window) : length;
  return seen > most_repeats * tokens || (seen + 2 * page_keys) * a->head_size > most_own_floats;
}

static size_t page_floats(const batch *a) { return page_keys * a->head_size; }

// one_block takes a sequence's pages for a cache.
static memory one_block(const batch *a, float *keys, float *values) {
  static const int32_t only = 0;
  return (memory){keys, values, &only, .block_size = INT32_MAX, .pitch = a->head_size, .head_size = a->head_size};
}

static memory shared_memory(const batch *a, size_t head, const piece *p) {
  float *keys = a->pages + (2 * head * a->pages_per_head + p->page) * page_floats(a);
  return one_block(a, keys, keys + a->pages_per_head * page_floats(a));
}

// store lays out the tokens from first, which starts a page, up to end.
static void store(const batch *a, size_t head, const piece *p, const memory *m, size_t first, size_t end) {
  const size_t start = p->row * a->key_pitch + head * a->head_size;
  // The keys that fill up a page are scored too, and subnormal numbers would be slow.
  if (end % page_keys) memset(m->keys + end / page_keys * page_floats(a), 0, page_floats(a) * sizeof(float));
  loops.store_tokens(m, &(new_tokens){a->keys + start, a->values + start, a->key_pitch, 0, a->rotary}, first, end);
}

// store_shared comes before any attention, since pieces read each other's tokens. Each stores the pages that start in it.
static void store_shared(void *job, size_t task) {
  const batch *a = job;
  const size_t head = task % a->kv_heads;
  const piece *p = &a->pieces[task / a->kv_heads];
  const size_t page_queries = page_keys * a->group, first = parts(p->first, page_queries) * page_keys;
  const size_t end = smaller(parts(p->first + most_queries, page_queries) * page_keys, p->length);
  if (!shares_pages(a, p->length) || first >= end) return;
  const memory m = shared_memory(a, head, p);
  store(a, head, p, &m, first, end);
}

// Heads come outermost, so that each thread gets long sequences and short ones.
static void attend_in_sequence(void *job, size_t task) {
  batch *a = job;
  const size_t size = a->head_size, kv_head = task / a->pieces_per_head;
  const piece *p = &a->pieces[task % a->pieces_per_head];
  const size_t length = p->length, count = smaller(length * a->group - p->first, most_queries);
  float *scores = NULL;
  size_t scores_pitch = 0;
  if (a->relative.buckets) {
    const size_t start = p->row * a->query_pitch + kv_head * size;
    const head_rows rows = {a->queries + start, a->keys + start, a->query_pitch, length, kv_head};
    if (!(scores = relative_scores(&a->relative, &rows, p->first, count, &scores_pitch))) {
      __atomic_store_n(&a->out_of_memory, true, __ATOMIC_RELAXED);
      return;
    }
  }
  query queries[most_queries];
  for (size_t i = 0, token = p->first / a->group, member = p->first % a->group; i < count; i++) {
    const size_t head = kv_head * a->group + member, row = p->row + token;
    queries[i] = (query){
        .vector = a->queries + row * a->query_pitch + head * size, .rotation = rotation_at(a->rotary, token),
        .bias = scores ? scores + i * scores_pitch : a->bias ? a->bias + (head * a->bias_side + token) * a->bias_side : NULL,
        .first = first_seen(a, token), .end = end_seen(a, token, length), .result = a->results + (row * a->kv_heads * a->group + head) * size,
    };
    if (++member == a->group) member = 0, token++;
  }
  const bool shares = shares_pages(a, length);
  const size_t first = queries[0].first, end = queries[count - 1].end, unseen_pages = first / page_keys, unseen = unseen_pages * page_floats(a);
  __attribute__((aligned(64))) float own[2][shares ? 1 : parts(end, page_keys) * page_floats(a) - unseen];
  memory m = shares ? shared_memory(a, kv_head, p) : one_block(a, own[0] - unseen, own[1] - unseen);
  m.first = first, m.end = end;
  if (!shares) store(a, kv_head, p, &m, unseen_pages * page_keys, end);
  loops.attend(&(attention){.queries = queries, .count = count, .scale = a->scale, .memory = m});
  free(scores);
}

static const char *attend_in_batch(call *c, batch *a, const int32_t *length_of, size_t sequences) {
  piece *next = a->pieces = malloc(a->pieces_per_head * sizeof *next);
  if (!next) return "out of memory";
  size_t pairs = 0;
  for (size_t i = 0, row = 0; i < sequences; row += length_of[i++]) {
    const size_t length = length_of[i];
    for (size_t first = 0; first < length * a->group; first += most_queries) *next++ = (piece){row, length, first, a->pages_per_head};
    a->pages_per_head += shares_pages(a, length) ? parts(length, page_keys) : 0;
    pairs += length * (a->window && a->window < length / 2 ? 2 * a->window : length);
  }
  const size_t tasks = a->kv_heads * a->pieces_per_head, floats = 2 * a->kv_heads * a->pages_per_head * page_floats(a);
  a->out_of_memory = floats && !(a->pages = aligned_alloc(64, floats * sizeof(float)));
  if (a->pages) share(c, store_shared, a, tasks, 16 * floats);
  if (!a->out_of_memory) share(c, attend_in_sequence, a, tasks, 2 * pairs * a->kv_heads * a->group * a->head_size);
  free(a->pages);
  free(a->pieces);
  return a->out_of_memory ? "out of memory" : NULL;
}

// Queries are [tokens, width]. Keys and values may have fewer heads. They come as the queries do, or else
// beside them, and then the attribute outputs is the width. Without lengths they are one sequence.
// With a window, a token sees only those that are fewer than so many places away.
// A bias is [heads, side, side], of which each sequence takes the first rows and columns.
// In its place there may be the three inputs of relative_scores.h.
// The rotary tables come last, as [positions, at most half a head].
static const char *sequence_attention(call *c) {
  const tensor *queries = &c->inputs[0], *keys = &c->inputs[1], *values = &c->inputs[2], *lengths = &c->inputs[3],
               *bias = &c->inputs[4], *cos = &c->inputs[8], *sin = &c->inputs[9];
  REQUIRE(queries->rank == 2 && queries->elements > 0 && queries->shape[0] <= INT32_MAX && values->elements == keys->elements);
  const int32_t tokens = queries->shape[0], *length_of = lengths->rank ? lengths->data : &tokens;
  const size_t sequences = lengths->rank ? lengths->elements : 1, pitch = queries->shape[1], width = keys->rank ? pitch : c->with.outputs;
  REQUIRE(c->with.heads > 0 && width <= pitch && width % c->with.heads == 0 && c->with.window >= 0);
  const size_t heads = c->with.heads, size = width / heads, kv_width = keys->rank ? keys->elements / tokens : (pitch - width) / 2;
  REQUIRE(size > 0 && size <= most_head_size && kv_width > 0 && kv_width % size == 0 && width % kv_width == 0);
  REQUIRE(keys->rank ? keys->elements == tokens * kv_width : pitch == width + 2 * kv_width);
  batch a = {
      .queries = queries->data, .keys = keys->data, .values = values->data, .bias = bias->data, .rotary = {cos->data, sin->data},
      .kv_heads = kv_width / size, .group = width / kv_width, .head_size = size, .query_pitch = pitch, .key_pitch = kv_width,
      .scale = c->with.scale, .causal = c->with.causal, .window = c->with.window, .bias_side = bias->rank ? bias->shape[bias->rank - 1] : 0,
  };
  if (!keys->rank) a.keys = a.queries + width, a.values = a.keys + kv_width, a.key_pitch = pitch;
  REQUIRE(!bias->rank || (a.bias_side > 0 && bias->elements / heads / a.bias_side == a.bias_side));
  CHECK(open_relative_tables(&c->inputs[5], heads, size, &a.relative));
  REQUIRE(!bias->rank || !a.relative.buckets);
  REQUIRE(!a.relative.buckets || (a.group == 1 && !cos->rank));
  REQUIRE(sin->elements == cos->elements && (!cos->rank || (cos->rank == 2 && size % 2 == 0 && 2 * (size_t)cos->shape[1] <= size)));
  a.rotary.pairs = cos->rank ? cos->shape[1] : 0;
  const size_t longest = bias->rank ? a.bias_side : a.relative.buckets ? a.relative.reach + 1 : INT32_MAX;
  size_t total = 0;
  for (size_t i = 0; i < sequences; i++) {
    REQUIRE(length_of[i] > 0 && length_of[i] <= longest);
    REQUIRE(!cos->rank || length_of[i] <= cos->shape[0]);
    total += length_of[i], a.pieces_per_head += parts(length_of[i] * a.group, most_queries);
  }
  REQUIRE(total == tokens);
  a.results = output(c, 0, (int64_t[]){tokens, width}, 2);
  return a.results ? attend_in_batch(c, &a, length_of, sequences) : NULL;
}

const operation sequence_attention_operation = {"SequenceAttention", "fffififfff", "f", sequence_attention};
