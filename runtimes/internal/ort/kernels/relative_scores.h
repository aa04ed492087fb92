// DeBERTa's terms of attention. Each distance from a query to a key has a bucket,
// and each bucket a vector to multiply the query by and another for the key.
#ifndef ORTSERVE_RELATIVE_SCORES_H
#define ORTSERVE_RELATIVE_SCORES_H

#include "operator.h"

typedef struct {
  // buckets is [2 * reach + 1], from the key that is furthest back. It is null if there are no such terms.
  const int32_t *buckets;
  // Each is [heads, strips, head_size, strip_width], where a bucket is a column of a strip, or null.
  const float *for_queries, *for_keys;
  size_t reach, strips, head_size;
} relative_tables;

// head_rows is one head of one sequence.
typedef struct {
  const float *queries, *keys;
  size_t pitch, length, head;
} head_rows;

// open_relative_tables takes three inputs in the order above. It gives null, or else the condition that they do not meet.
const char *open_relative_tables(const tensor inputs[3], size_t heads, size_t head_size, relative_tables *);

// relative_scores gives a row of the sequence's length for each of at most most_queries tokens, and sets
// the rows' pitch. The caller frees them. They are null if there is no memory.
float *relative_scores(const relative_tables *, const head_rows *, size_t first, size_t count, size_t *pitch);

#endif
