// An encoder's attention, over whole sequences that lie end to end, unpadded.
#include <stdlib.h>

#include "relative_scores.h"

// piece is the tokens from first on, of the sequence that starts at a row.
typedef struct {
  size_t row, length, first;
} piece;

typedef struct {
  const float *queries, *keys, *values, *bias;
  relative_tables relative;
  piece *pieces;
  float *results;
  size_t heads, head_size, tasks_per_head, bias_side, window;
  float scale;
  bool causal, out_of_memory;
} batch;

static size_t first_seen(const batch *a, size_t token) { return a->window && token >= a->window ? token + 1 - a->window : 0; }

static size_t end_seen(const batch *a, size_t token, size_t length) {
  return a->causal ? token + 1 : a->window && a->window < length - token ? token + a->window : length;
}

// A task has some tokens of one head of one sequence. Heads come outermost, so
// that each thread gets long sequences and short ones.
static void attend_in_sequence(void *job, size_t task) {
  batch *a = job;
  const size_t size = a->head_size, width = a->heads * size, head = task / a->tasks_per_head;
  const piece *p = &a->pieces[task % a->tasks_per_head];
  const size_t start = p->row * width + head * size, length = p->length;
  const size_t count = length - p->first < most_queries ? length - p->first : most_queries;
  const float *bias = a->bias ? a->bias + (head * a->bias_side + p->first) * a->bias_side : NULL;
  size_t bias_pitch = a->bias_side;
  float *scores = NULL;
  if (a->relative.buckets) {
    const head_rows rows = {a->queries + start, a->keys + start, width, length, head};
    if (!(bias = scores = relative_scores(&a->relative, &rows, p->first, count, &bias_pitch))) {
      __atomic_store_n(&a->out_of_memory, true, __ATOMIC_RELAXED);
      return;
    }
  }
  query queries[most_queries];
  for (size_t i = 0, token = p->first; i < count; i++, token++) {
    queries[i] = (query){
        .vector = a->queries + start + token * width, .result = a->results + start + token * width,
        .bias = bias ? bias + i * bias_pitch : NULL, .first = first_seen(a, token), .end = end_seen(a, token, length),
    };
  }
  const memory m = {
      (float *)a->keys + start, (float *)a->values + start, .pitch = width, .head_size = size, .first = queries[0].first, .end = queries[count - 1].end};
  loops.attend(&(attention){.queries = queries, .count = count, .scale = a->scale, .memory = m});
  free(scores);
}

// Queries, keys and values are [tokens, width]. Without lengths they are one sequence.
// With a window, a token sees only those that are fewer than so many places away.
// A bias is [heads, side, side], of which each sequence takes the first rows and columns.
// In its place there may be the three inputs of relative_scores.h.
static const char *sequence_attention(call *c) {
  const tensor *queries = &c->inputs[0], *keys = &c->inputs[1], *values = &c->inputs[2], *lengths = &c->inputs[3],
               *bias = &c->inputs[4];
  REQUIRE(queries->rank == 2 && keys->elements == queries->elements && values->elements == queries->elements);
  REQUIRE(queries->shape[0] <= INT32_MAX && c->with.heads > 0 && queries->shape[1] % c->with.heads == 0 && c->with.window >= 0);
  const int32_t tokens = queries->shape[0], *length_of = lengths->rank ? lengths->data : &tokens;
  const size_t sequences = lengths->rank ? lengths->elements : 1;
  batch a = {
      .queries = queries->data, .keys = keys->data, .values = values->data, .bias = bias->data, .heads = c->with.heads,
      .head_size = queries->shape[1] / c->with.heads, .scale = c->with.scale, .causal = c->with.causal, .window = c->with.window,
      .bias_side = bias->rank ? bias->shape[bias->rank - 1] : 0,
  };
  REQUIRE(a.head_size > 0 && a.head_size <= most_head_size);
  REQUIRE(!bias->rank || (a.bias_side > 0 && bias->elements / a.heads / a.bias_side == a.bias_side));
  CHECK(open_relative_tables(&c->inputs[5], a.heads, a.head_size, &a.relative));
  REQUIRE(!bias->rank || !a.relative.buckets);
  const size_t longest = bias->rank ? a.bias_side : a.relative.buckets ? a.relative.reach + 1 : INT32_MAX;
  size_t total = 0, pairs = 0;
  for (size_t i = 0; i < sequences; i++) {
    REQUIRE(length_of[i] > 0 && length_of[i] <= longest);
    const size_t length = length_of[i], seen = a.window && a.window < length / 2 ? 2 * a.window : length;
    total += length, pairs += length * seen, a.tasks_per_head += parts(length, most_queries);
  }
  REQUIRE(total == tokens);
  if (!(a.results = output(c, 0, queries->shape, 2))) return NULL;
  piece *next = a.pieces = malloc(a.tasks_per_head * sizeof *next);
  if (!next) return "out of memory";
  for (size_t i = 0, row = 0; i < sequences; row += length_of[i++]) {
    for (size_t first = 0; first < length_of[i]; first += most_queries) *next++ = (piece){row, length_of[i], first};
  }
  share(c, attend_in_sequence, &a, a.heads * a.tasks_per_head, 2 * pairs * queries->shape[1]);
  free(a.pieces);
  return a.out_of_memory ? "out of memory" : NULL;
}

const operation sequence_attention_operation = {"SequenceAttention", "fffififf", "f", sequence_attention};
