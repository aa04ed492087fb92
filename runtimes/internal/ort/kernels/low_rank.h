// What adapters add to a product's sums. The host owns all of this memory, and kernels/adapter.go fills it.
#ifndef ORTSERVE_LOW_RANK_H
#define ORTSERVE_LOW_RANK_H

#include <stddef.h>
#include <stdint.h>

enum { most_group_rows = 3, most_update_rank = 1024 };

// update is scale * up * down, for some of a product's strips. Its format is one of product.h's, but its numbers lie in plain order.
typedef struct update {
  // next is another update of the same product.
  struct update *next;
  size_t inputs, columns, rank, strip_count;
  // down is [rank, inputs], with each row filled up to whole strips. up is [strip_count, rank, strip_width].
  const char *down, *up;
  const int32_t *strips;
  float scale;
  int format;
} update;

// row_group is a few rows of one adapter, which has a list of updates, perhaps empty, for each of its sites.
typedef struct {
  update *const *sites;
  size_t site_count, count;
  size_t rows[most_group_rows];
} row_group;

// row_groups have each of a run's rows once. There are none in a run with no adapter.
typedef struct {
  const row_group *groups;
  size_t count, rows;
} row_groups;

#endif
