// Works a row's largest logits out again from exact weights. Those carry nearly
// all of the probability, so the others can come from weights of 4 bits.
#include <math.h>
#include <string.h>

#include "operator.h"

enum { rescored = 16 };

typedef struct {
  const float *logits;
  int32_t *tokens;
  size_t vocabulary;
} ranking;

static void rank_row(void *job, size_t row) {
  enum { stretch = 32 };
  const ranking *r = job;
  const float *logits = r->logits + row * r->vocabulary;
  int32_t *tokens = r->tokens + row * rescored;
  float best[rescored];
  for (int i = 0; i < rescored; i++) best[i] = -INFINITY, tokens[i] = 0;
  for (size_t first = 0; first < r->vocabulary; first += stretch) {
    const bool whole = first + stretch <= r->vocabulary;
    int32_t larger = !whole;
    if (whole) {
      for (int i = 0; i < stretch; i++) larger |= -(logits[first + i] > best[rescored - 1]);
    }
    for (size_t token = first; larger && token < first + stretch && token < r->vocabulary; token++) {
      if (!(logits[token] > best[rescored - 1])) continue;
      int place = rescored - 1;
      for (; place > 0 && logits[token] > best[place - 1]; place--) best[place] = best[place - 1], tokens[place] = tokens[place - 1];
      best[place] = logits[token], tokens[place] = token;
    }
  }
}

// likeliest takes logits, [rows, vocabulary], and gives the tokens of each row's largest, [rows, rescored].
static const char *likeliest(call *c) {
  const tensor *logits = &c->inputs[0];
  REQUIRE(logits->rank == 2 && logits->shape[1] > 0 && logits->shape[1] <= INT32_MAX);
  ranking job = {logits->data, output(c, 0, (int64_t[]){logits->shape[0], rescored}, 2), logits->shape[1]};
  if (job.tokens) share(c, rank_row, &job, logits->shape[0], 8 * logits->elements);
  return NULL;
}

typedef struct {
  const float *logits, *x, *weights;
  const int32_t *tokens;
  float *y;
  size_t vocabulary, inputs;
} rescoring;

static float dot(const float *a, const float *b, size_t count) {
  enum { lanes = 8 };
  float sums[lanes] = {0}, total = 0;
  size_t done = 0;
  for (; done + lanes <= count; done += lanes) {
    _Pragma("GCC unroll 8") for (int i = 0; i < lanes; i++) sums[i] += a[done + i] * b[done + i];
  }
  for (; done < count; done++) total += a[done] * b[done];
  for (int i = 0; i < lanes; i++) total += sums[i];
  return total;
}

static void rescore_row(void *job, size_t row) {
  const rescoring *r = job;
  float *y = memcpy(r->y + row * r->vocabulary, r->logits + row * r->vocabulary, r->vocabulary * sizeof(float));
  for (size_t i = row * rescored; i < (row + 1) * rescored; i++) {
    y[r->tokens[i]] = dot(r->x + row * r->inputs, r->weights + i * r->inputs, r->inputs);
  }
}

// rescore takes logits, what Likeliest gives, the head's inputs, and those tokens' weights, [rows, rescored, inputs].
static const char *rescore(call *c) {
  const tensor *logits = &c->inputs[0], *tokens = &c->inputs[1], *x = &c->inputs[2], *weights = &c->inputs[3];
  REQUIRE(logits->rank == 2 && logits->shape[1] > 0 && x->rank == 2 && x->shape[0] == logits->shape[0]);
  const size_t rows = logits->shape[0];
  REQUIRE(tokens->elements == rows * rescored && weights->elements == x->elements * rescored);
  rescoring job = {logits->data, x->data, weights->data, tokens->data, .vocabulary = logits->shape[1], .inputs = x->shape[1]};
  for (size_t i = 0; i < tokens->elements; i++) REQUIRE(job.tokens[i] >= 0 && job.tokens[i] < logits->shape[1]);
  job.y = output(c, 0, logits->shape, 2);
  if (job.y) share(c, rescore_row, &job, rows, 8 * logits->elements);
  return NULL;
}

const operation likeliest_operation = {"Likeliest", "f", "i", likeliest};
const operation rescore_operation = {"Rescore", "fiff", "f", rescore};
