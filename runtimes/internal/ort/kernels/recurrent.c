// The layers with recurrent state: rows of any lengths, each with a slot of the state that it updates in place.
#include "operator.h"

// Both operators start with these inputs, and the state's output must be bound to the memory of its input.
enum { input_x, input_state, input_starts, input_slots, own_inputs };

typedef struct {
  const int32_t *starts, *slots;
  float *state;
  size_t count, slot_floats;
} state_rows;

static const char *read_rows(call *c, state_rows *rows) {
  const tensor *x = &c->inputs[input_x], *state = &c->inputs[input_state], *starts = &c->inputs[input_starts], *slots = &c->inputs[input_slots];
  REQUIRE(x->rank == 2 && x->elements > 0 && state->elements > 0 && slots->elements > 0 && starts->elements == slots->elements + 1);
  *rows = (state_rows){starts->data, slots->data, (float *)state->data, slots->elements, state->elements / state->shape[0]};
  REQUIRE(rows->starts[0] == 0 && rows->starts[rows->count] == x->shape[0]);
  for (size_t i = 0; i < rows->count; i++) {
    REQUIRE(rows->starts[i] <= rows->starts[i + 1] && rows->slots[i] >= 0 && rows->slots[i] < state->shape[0]);
  }
  REQUIRE(output(c, 1, state->shape, state->rank) == state->data);
  return NULL;
}

static size_t tokens_of(const state_rows *rows, size_t row) { return rows->starts[row + 1] - rows->starts[row]; }
static float *state_of(const state_rows *rows, size_t row) { return rows->state + rows->slots[row] * rows->slot_floats; }

typedef struct {
  state_rows rows;
  // whole is at the step's first token and channel.
  convolution whole;
} convolving;

// Tasks go through the rows first, so that each thread gets a part of a prompt.
static void convolve_part(void *job, size_t task) {
  const convolving *all = job;
  const size_t row = task % all->rows.count, channel = task / all->rows.count * convolved_channels, token = all->rows.starts[row];
  convolution c = all->whole;
  c.tokens = tokens_of(&all->rows, row), c.state = state_of(&all->rows, row) + channel;
  c.count = c.channels - channel < convolved_channels ? c.channels - channel : convolved_channels;
  c.x += token * c.channels * (c.gated ? 3 : 1) + channel, c.y += token * c.channels + channel;
  c.weights += channel, c.bias = c.bias ? c.bias + channel : NULL;
  loops.convolve(&c);
}

// The state is [slots, taps - 1, channels], the weights are [taps, channels], and the bias may be omitted.
static const char *run_convolution(call *c) {
  const tensor *x = &c->inputs[input_x], *state = &c->inputs[input_state], *weights = &c->inputs[own_inputs], *bias = &c->inputs[own_inputs + 1];
  REQUIRE(state->rank == 3 && state->shape[1] < most_taps);
  const size_t taps = state->shape[1] + 1, channels = state->shape[2];
  REQUIRE(weights->elements == taps * channels && (!bias->rank || bias->elements == channels));
  REQUIRE(x->rank == 2 && x->shape[1] == channels * (c->with.gated ? 3 : 1));
  convolving job = {.whole = {.x = x->data, .gated = c->with.gated, .weights = weights->data, .bias = bias->data, .taps = taps, .channels = channels}};
  CHECK(read_rows(c, &job.rows));
  if ((job.whole.y = output(c, 0, (int64_t[]){x->shape[0], channels}, 2))) {
    share(c, convolve_part, &job, job.rows.count * parts(channels, convolved_channels), 8 * taps * x->shape[0] * channels);
  }
  return NULL;
}

const operation convolution_operation = {"Convolution", "ffiiff", "ff", run_convolution};

typedef struct {
  state_rows rows;
  // whole is at the step's first token and head.
  delta_rule whole;
  const float *decay_scales, *decay_biases;
  // group is how many heads share a query and a key.
  size_t heads, group;
} recurring;

static void update_head(void *job, size_t task) {
  const recurring *all = job;
  const size_t row = task % all->rows.count, head = task / all->rows.count, token = all->rows.starts[row];
  delta_rule d = all->whole;
  const size_t key = token * d.pitch + head / all->group * d.key_size, result = token * d.y_pitch + head * d.value_size;
  d.tokens = tokens_of(&all->rows, row), d.matrix = state_of(&all->rows, row) + head * (all->rows.slot_floats / all->heads);
  d.queries += key, d.keys += key, d.values += token * d.pitch + head * d.value_size;
  d.gates += result, d.y += result;
  d.rates += token * d.rate_pitch + head, d.decays += token * d.rate_pitch + head;
  d.decay_scale = all->decay_scales[head], d.decay_bias = all->decay_biases[head];
  loops.apply_delta_rule(&d);
}

// x has a token's queries, keys and values side by side, and the attribute heads counts those of the keys.
// The state is [slots, heads of values, key size, columns]. steps has a token's rates, and then its decays.
static const char *run_delta_rule(call *c) {
  const tensor *x = &c->inputs[input_x], *state = &c->inputs[input_state], *own = &c->inputs[own_inputs];
  const tensor *gates = &own[0], *steps = &own[1], *decay_scales = &own[2], *decay_biases = &own[3], *gain = &own[4];
  REQUIRE(state->rank == 4 && state->elements > 0 && gain->elements > 0 && state->shape[3] == parts(gain->elements, matrix_columns) * matrix_columns);
  const size_t heads = state->shape[1], key_size = state->shape[2], width = heads * gain->elements;
  REQUIRE(c->with.heads > 0 && heads % c->with.heads == 0 && decay_scales->elements == heads && decay_biases->elements == heads);
  const size_t key_width = c->with.heads * key_size, tokens = x->shape[0];
  REQUIRE(x->rank == 2 && x->shape[1] == 2 * key_width + width && gates->elements == tokens * width && steps->elements == tokens * 2 * heads);
  recurring job = {.decay_scales = decay_scales->data, .decay_biases = decay_biases->data, .heads = heads, .group = heads / c->with.heads};
  CHECK(read_rows(c, &job.rows));
  const float *queries = x->data, *rates = steps->data;
  job.whole = (delta_rule){
      .queries = queries, .keys = queries + key_width, .values = queries + 2 * key_width, .pitch = x->shape[1],
      .gates = gates->data, .y = output(c, 0, (int64_t[]){tokens, width}, 2), .y_pitch = width,
      .rates = rates, .decays = rates + heads, .rate_pitch = 2 * heads,
      .gain = gain->data, .epsilon = c->with.epsilon, .key_size = key_size, .value_size = gain->elements,
  };
  if (job.whole.y) share(c, update_head, &job, job.rows.count * heads, 4 * tokens * key_size * width);
  return NULL;
}

const operation delta_rule_operation = {"DeltaRule", "ffiifffff", "ff", run_delta_rule};
