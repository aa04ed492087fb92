// Normalization, with the residual stream's addition before it.
#include "operator.h"

enum { rows_per_task = 8 };

typedef struct {
  norm norm;
  size_t rows;
} normalizing;

static void normalize_rows(void *job, size_t task) {
  const normalizing *n = job;
  for (size_t row = task * rows_per_task; row < (task + 1) * rows_per_task && row < n->rows; row++) loops.normalize(&n->norm, row);
}

// A row may be several heads, each as wide as the gain. The sum is a second output, when there is a branch.
static const char *run_norm(call *c) {
  const tensor *x = &c->inputs[0], *branch = &c->inputs[1], *gain = &c->inputs[2], *bias = &c->inputs[3];
  REQUIRE(x->rank == 2 && gain->elements > 0 && x->shape[1] % gain->elements == 0);
  REQUIRE((!branch->rank || branch->elements == x->elements) && (!bias->rank || bias->elements == gain->elements));
  normalizing job = {
      {x->data, branch->data, gain->data, bias->data, .width = gain->elements, .epsilon = c->with.epsilon}, x->elements / gain->elements};
  job.norm.y = output(c, 0, x->shape, 2);
  job.norm.sum = branch->rank ? output(c, 1, x->shape, 2) : job.norm.y;
  REQUIRE(job.norm.sum || !job.rows);
  if (job.norm.y) share(c, normalize_rows, &job, parts(job.rows, rows_per_task), 4 * x->elements);
  return NULL;
}

const operation norm_operation = {"Norm", "ffff", "ff", run_norm};
