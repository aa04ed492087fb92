// An encoder's attention, over whole sequences that lie end to end, unpadded.
#include <stdlib.h>

#include "operator.h"

// piece is the tokens from first on, of the sequence that starts at a row.
typedef struct {
  size_t row, length, first;
} piece;

typedef struct {
  const float *queries, *keys, *values, *bias;
  piece *pieces;
  float *results;
  size_t heads, head_size, tasks_per_head;
  float scale;
  bool causal;
} batch;

// A task has some tokens of one head of one sequence. Heads come outermost, so
// that each thread gets long sequences and short ones.
static void attend_in_sequence(void *job, size_t task) {
  const batch *a = job;
  const size_t size = a->head_size, width = a->heads * size, head = task / a->tasks_per_head;
  const piece *p = &a->pieces[task % a->tasks_per_head];
  const size_t start = p->row * width + head * size, length = p->length;
  query queries[most_queries];
  size_t count = 0;
  for (size_t token = p->first; count < most_queries && token < length; token++) {
    queries[count++] = (query){
        .vector = a->queries + start + token * width, .result = a->results + start + token * width,
        .bias = a->bias ? a->bias + (head * length + token) * length : NULL, .end = a->causal ? token + 1 : length,
    };
  }
  const memory m = {(float *)a->keys + start, (float *)a->values + start, .pitch = width, .head_size = size, .end = queries[count - 1].end};
  loops.attend(&(attention){.queries = queries, .count = count, .scale = a->scale, .memory = m});
}

// Queries, keys and values are [tokens, width]. Without lengths they are one
// sequence, which may have a bias of [heads, tokens, tokens].
static const char *sequence_attention(call *c) {
  const tensor *queries = &c->inputs[0], *keys = &c->inputs[1], *values = &c->inputs[2], *lengths = &c->inputs[3],
               *bias = &c->inputs[4];
  REQUIRE(queries->rank == 2 && keys->elements == queries->elements && values->elements == queries->elements);
  REQUIRE(queries->shape[0] <= INT32_MAX && c->with.heads > 0 && queries->shape[1] % c->with.heads == 0);
  const int32_t tokens = queries->shape[0], *length_of = lengths->rank ? lengths->data : &tokens;
  const size_t sequences = lengths->rank ? lengths->elements : 1;
  batch a = {
      .queries = queries->data, .keys = keys->data, .values = values->data, .bias = bias->data, .heads = c->with.heads,
      .head_size = queries->shape[1] / c->with.heads, .scale = c->with.scale, .causal = c->with.causal,
  };
  REQUIRE(a.head_size > 0 && a.head_size <= most_head_size);
  REQUIRE(!bias->rank || (!lengths->rank && bias->elements == a.heads * tokens * tokens));
  size_t total = 0, pairs = 0;
  for (size_t i = 0; i < sequences; i++) {
    REQUIRE(length_of[i] > 0);
    const size_t length = length_of[i];
    total += length, pairs += length * length, a.tasks_per_head += parts(length, most_queries);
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
  return NULL;
}

const operation sequence_attention_operation = {"SequenceAttention", "fffif", "f", sequence_attention};
