// What the attention operators hand to their loops.
//
// A query takes its keys in spans that start at multiples of span_keys. Each span
// gives a summary of its own, and the summaries are merged in order. Every sum
// within a span runs in one order too. So a result depends neither on the queries
// beside it nor on which thread took which span.
#ifndef ORTSERVE_ATTENTION_H
#define ORTSERVE_ATTENTION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { page_keys = 32, span_pages = 4, span_keys = span_pages * page_keys, most_queries = 96, most_head_size = 1024 };

static inline size_t span_start(size_t position) { return position / span_keys * span_keys; }

// A page is one head's keys, or its values, for page_keys tokens. It is made of
// 32-bit words. A word is a float or, in a narrow cache, two 16-bit levels.
//
// Keys are [word of the head][token]. Narrow words pair the head's two halves.
// Values are panels of [token][value_columns], of which the last may have fewer
// columns. Narrow words pair the page's two halves.
// A narrow page ends with a float for each token, which is the unit of its levels.
enum { value_columns = 32 };

static inline size_t words_of_token(size_t head_size, bool narrow) { return narrow ? head_size / 2 + 1 : head_size; }

// memory is one head's keys and values.
typedef struct {
  // These are the head's pages in the cache's first block.
  float *keys, *values;
  const int32_t *blocks;
  // pitch is the words that a token takes, over all heads.
  size_t block_size, pitch, head_size;
  bool narrow;
  // Only the keys from first up to end are read.
  size_t first, end;
} memory;

// page_offset is where the page that holds a position starts.
static inline size_t page_offset(const memory *m, uint32_t position) {
  const uint32_t size = m->block_size;
  return ((size_t)m->blocks[position / size] * size + position % size / page_keys * page_keys) * m->pitch;
}

// rotation is the rotary tables or a token's row of them, or null. Only a head's first pairs turn.
typedef struct {
  const float *cos, *sin;
  size_t pairs;
} rotation;

static inline rotation rotation_at(rotation tables, size_t position) {
  return tables.cos ? (rotation){tables.cos + position * tables.pairs, tables.sin + position * tables.pairs, tables.pairs} : tables;
}

// new_tokens is rows of one head's keys and values, for the positions from first on.
typedef struct {
  const float *keys, *values;
  size_t pitch, first;
  rotation tables;
} new_tokens;

// query is one head of one token. It sees the keys from first up to end.
typedef struct {
  const float *vector;
  rotation rotation;
  // bias, if any, is added to its scores. See attention.distances.
  const float *bias;
  size_t first, end;
  float *result;
} query;

// attention is some queries that share a memory, in the order of their tokens.
typedef struct {
  const query *queries;
  size_t count;
  float scale;
  // A bias has an entry for each key, or if this is set for so many distances back, of which the last serves all beyond.
  size_t distances;
  // next, if it has blocks, is what this thread will probably read afterwards.
  memory memory, next;
  // new_tokens, if any, are stored as far as they are within the memory.
  const new_tokens *new_tokens;
  // If summaries is set, the memory is within one span, and each query's summary is left there in place of a result.
  float *summaries;
} attention;

// A summary is the weighted values, in whole panels, then the best score and the sum of the weights.
static inline size_t summary_sums(size_t head_size) { return (head_size + value_columns - 1) / value_columns * value_columns; }
static inline size_t summary_floats(size_t head_size) { return summary_sums(head_size) + 16; }

#endif
