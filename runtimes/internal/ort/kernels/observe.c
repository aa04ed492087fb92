// Measures a dense layer's inputs, for package quant to round its weights by.
#include <string.h>

#include "experts.h"

enum { observed_block = 32 };

typedef struct {
  const float *x;
  float (*sums)[observed_block][observed_block];
  size_t rows, inputs;
  expert_batches batches;
} observation;

static void observe_block(void *job, size_t block) {
  const observation *o = job;
  const size_t first = block * observed_block, count = o->inputs - first < observed_block ? o->inputs - first : observed_block;
  float values[observed_block] = {0};
  for (size_t row = 0; row < o->rows; row++) {
    memcpy(values, o->x + row * o->inputs + first, count * sizeof(float));
    for (size_t i = 0; i < observed_block; i++) {
      const float value = values[i];
      for (size_t j = 0; j < observed_block; j++) o->sums[block][i][j] += value * values[j];
    }
  }
}

static void observe_batches(void *job, size_t block) {
  const observation *all = job;
  for (size_t i = 0; i < all->batches.count; i++) {
    const expert_batch batch = all->batches.each[i];
    observation one = {all->x + batch.first * all->inputs, all->sums + batch.expert * parts(all->inputs, observed_block), batch.rows, all->inputs};
    observe_block(&one, block);
  }
}

// observe takes [rows, inputs]. From its offset on, it adds to the session's sums
// the products of every two inputs of each block. Its output is empty.
// Given batches, it keeps each expert's sums apart, one after another.
static const char *observe(call *c) {
  const tensor *x = &c->inputs[0], *batches = &c->inputs[1];
  REQUIRE(x->rank == 2 && x->shape[1] > 0 && c->with.offset >= 0 && (size_t)c->with.offset < c->observed->count);
  const size_t blocks = parts(x->shape[1], observed_block);
  const size_t room = (c->observed->count - c->with.offset) / (observed_block * observed_block);
  REQUIRE(blocks <= room);
  observation job = {x->data, (void *)(c->observed->sums + c->with.offset), x->shape[0], x->shape[1]};
  if (batches->rank) CHECK(read_batches(batches, job.rows, room / blocks, &job.batches));
  share(c, batches->rank ? observe_batches : observe_block, &job, blocks, observed_block * x->elements);
  output(c, 0, (int64_t[]){0}, 1);
  return NULL;
}

const operation observe_operation = {"Observe", "fi", "f", observe};
