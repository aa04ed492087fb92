// The weighted mean of each sequence's rows, summed in their order whatever else the batch holds.
#include <string.h>

#include "operator.h"

// x is [tokens, width], and shares are [sequences, 1, longest].
static const char *run_mean(call *c) {
  const tensor *x = &c->inputs[0], *lengths = &c->inputs[1], *shares = &c->inputs[2];
  REQUIRE(x->rank == 2 && x->elements > 0 && shares->rank == 3 && shares->shape[0] == lengths->elements && shares->shape[1] == 1);
  const size_t width = x->shape[1], sequences = lengths->elements, longest = shares->shape[2];
  const int32_t *length_of = lengths->data;
  size_t total = 0;
  for (size_t i = 0; i < sequences; total += length_of[i++]) REQUIRE(length_of[i] > 0 && length_of[i] <= longest);
  REQUIRE(total == x->shape[0]);
  float *mean = output(c, 0, (int64_t[]){sequences, width}, 2);
  const float *row = x->data, *share_of = shares->data;
  for (size_t i = 0; mean && i < sequences; i++, mean += width, share_of += longest) {
    memset(mean, 0, width * sizeof(float));
    for (size_t token = 0; token < length_of[i]; token++, row += width) {
      for (size_t column = 0; column < width; column++) mean[column] += share_of[token] * row[column];
    }
  }
  return NULL;
}

const operation mean_operation = {"Mean", "fif", "f", run_mean};
