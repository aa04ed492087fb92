// A mixture of experts is several operators. Route picks each row's experts, and Dispatch
// copies the row once for each, in the order of the experts. Products then multiply each
// batch of those copies by its own expert's weights, and Combine sums the results.
#ifndef ORTSERVE_EXPERTS_H
#define ORTSERVE_EXPERTS_H

#include "operator.h"

// most_batch_rows stay in a core's cache while an expert's panels pass.
enum { most_batch_rows = 48 };

// expert_batch is so many rows from first on. An expert that no row picked has none.
typedef struct {
  int32_t expert, first, rows;
} expert_batch;

typedef struct {
  const expert_batch *each;
  size_t count, rows;
} expert_batches;

// read_batches gives null for batches that follow each other through all the rows, or else the condition that they do not meet.
const char *read_batches(const tensor *, size_t rows, size_t experts, expert_batches *);

// share_batches runs so many tasks for each batch.
void share_batches(call *, void (*task)(void *job, size_t index), void *job, expert_batches, size_t tasks, size_t work);

#endif
