// The layers that carry a state from token to token. Each takes one token at a
// time, so where a prompt is cut changes no bit.
#ifndef ORTSERVE_RECURRENT_H
#define ORTSERVE_RECURRENT_H

#include <stdbool.h>
#include <stddef.h>

enum {
  most_taps = 16,
  // A task convolves so many channels of one row.
  convolved_channels = 256,
  // A head's matrix has room for a multiple of so many columns.
  matrix_columns = 32,
};

// convolution is causal, and takes each channel apart. Its pointers are at the task's first channel.
typedef struct {
  // x is [tokens, channels], and the result goes through SiLU. If it is gated, x is three such side
  // by side: the product of the first and the last is convolved, and the second multiplies the result.
  const float *x;
  bool gated;
  // weights are [taps, channels], and state has the last taps - 1 inputs. Both go from the oldest.
  const float *weights, *bias;
  float *state, *y;
  size_t tokens, taps, channels, count;
} convolution;

// delta_rule is one head of a row. For each token, with its query and key scaled to length 1:
//
//   S = decay * S;  S += key * (rate * (value - S' key))';  y = rms_norm(S' query) * silu(gate)
typedef struct {
  // Tokens are pitch apart in these,
  const float *queries, *keys, *values;
  size_t pitch;
  // y_pitch in these,
  const float *gates;
  float *y;
  size_t y_pitch;
  // and rate_pitch in these. rate is sigmoid(rates), and decay is exp(decay_scale * softplus(decays + decay_bias)).
  const float *rates, *decays;
  size_t rate_pitch;
  float decay_scale, decay_bias;
  const float *gain;
  float epsilon;
  // matrix is S. The loops store it in strips of columns, each [key_size, two vectors].
  float *matrix;
  size_t tokens, key_size, value_size;
} delta_rule;

#endif
