// RoPE for an encoder, whose keys go to no cache.
#include "operator.h"

enum { rows_per_task = 16 };

typedef struct {
  const float *x, *cos, *sin;
  const int32_t *positions;
  float *y;
  size_t rows, width, half;
} rotating;

static void rotate_rows(void *job, size_t task) {
  const rotating *r = job;
  const size_t half = r->half;
  for (size_t row = task * rows_per_task; row < (task + 1) * rows_per_task && row < r->rows; row++) {
    const float *cos = r->cos + r->positions[row] * half, *sin = r->sin + r->positions[row] * half;
    for (size_t head = row * r->width; head < (row + 1) * r->width; head += 2 * half) {
      for (size_t i = 0; i < half; i++) {
        const float low = r->x[head + i], high = r->x[head + half + i], c = cos[i], s = sin[i];
        r->y[head + i] = low * c - high * s, r->y[head + half + i] = high * c + low * s;
      }
    }
  }
}

// x is [tokens, width], with a position for each token. The tables are [positions, half a head].
static const char *run_rotate(call *c) {
  const tensor *x = &c->inputs[0], *positions = &c->inputs[1], *cos = &c->inputs[2], *sin = &c->inputs[3];
  REQUIRE(x->rank == 2 && positions->elements == x->shape[0]);
  REQUIRE(cos->rank == 2 && cos->elements > 0 && sin->elements == cos->elements && x->shape[1] % (2 * cos->shape[1]) == 0);
  rotating job = {x->data, cos->data, sin->data, positions->data, .rows = x->shape[0], .width = x->shape[1], .half = cos->shape[1]};
  for (size_t row = 0; row < job.rows; row++) REQUIRE(job.positions[row] >= 0 && job.positions[row] < cos->shape[0]);
  if ((job.y = output(c, 0, x->shape, 2))) share(c, rotate_rows, &job, parts(job.rows, rows_per_task), 8 * x->elements);
  return NULL;
}

const operation rotate_operation = {"Rotate", "fiff", "f", run_rotate};
