// Sends rows to their experts, and sums what comes back.
#include "experts.h"

#include <math.h>
#include <string.h>

enum { most_experts = 4096 };

const char *read_batches(const tensor *given, size_t rows, size_t experts, expert_batches *batches) {
  REQUIRE(given->rank == 2 && given->shape[1] == sizeof(expert_batch) / sizeof(int32_t));
  *batches = (expert_batches){given->data, given->shape[0]};
  for (size_t i = 0; i < batches->count; i++) {
    const expert_batch batch = batches->each[i];
    REQUIRE(batch.expert >= 0 && batch.expert < experts);
    REQUIRE(batch.first == batches->rows && batch.rows > 0 && batch.rows <= most_batch_rows);
    batches->rows += batch.rows;
  }
  REQUIRE(batches->rows == rows);
  return NULL;
}

void share_batches(call *c, void (*task)(void *, size_t), void *job, expert_batches batches, size_t tasks, size_t work) {
  (batches.count == batches.rows ? share_equal : share)(c, task, job, batches.count * tasks, work);
}

typedef struct {
  const float *scores, *scales;
  int32_t *picked;
  float *shares;
  size_t experts, picks;
  bool normalizes;
} routing;

// pick lists a row's experts from the best, and the first of equals. Whatever the scores, they are distinct.
static void pick(void *job, size_t row) {
  const routing *r = job;
  const float *scores = r->scores + row * r->experts;
  int32_t *picked = r->picked + row * r->picks;
  for (size_t expert = 0; expert < r->experts; expert++) {
    size_t place = expert < r->picks ? expert : r->picks;
    for (; place > 0 && scores[expert] > scores[picked[place - 1]]; place--) {
      if (place < r->picks) picked[place] = picked[place - 1];
    }
    if (place < r->picks) picked[place] = expert;
  }
  const float best = scores[picked[0]];
  float total = 0;
  for (size_t i = 0; i < (r->normalizes ? r->picks : r->experts); i++) total += expf(scores[r->normalizes ? picked[i] : i] - best);
  for (size_t i = 0; i < r->picks; i++) {
    r->shares[row * r->picks + i] = expf(scores[picked[i]] - best) / total * (r->scales ? r->scales[picked[i]] : 1);
  }
}

// route takes scores as [rows, experts], and perhaps a scale for each expert. It gives the
// batches, and then as [rows, picks] the place of each pick among their rows, and its share.
static const char *route(call *c) {
  const tensor *scores = &c->inputs[0], *scales = &c->inputs[1];
  REQUIRE(scores->rank == 2 && scores->shape[1] <= most_experts && c->with.picks > 0 && c->with.picks <= scores->shape[1]);
  const size_t rows = scores->shape[0], experts = scores->shape[1], picks = c->with.picks;
  REQUIRE((!scales->rank || scales->elements == experts) && rows * picks <= INT32_MAX);
  int32_t *places = output(c, 1, (int64_t[]){rows, picks}, 2);
  routing job = {scores->data, scales->data, places, output(c, 2, (int64_t[]){rows, picks}, 2), experts, picks, c->with.normalizes};
  REQUIRE((places && job.shares) || !rows);
  share(c, pick, &job, rows, 16 * scores->elements);
  if (c->status) return NULL;

  int32_t counts[experts], next[experts];
  memset(counts, 0, sizeof counts);
  size_t batches = 0;
  for (size_t i = 0; i < rows * picks; i++) batches += counts[places[i]]++ % most_batch_rows == 0;
  expert_batch *batch = output(c, 0, (int64_t[]){batches, sizeof *batch / sizeof(int32_t)}, 2);
  if (!batch) return NULL;
  for (int32_t expert = 0, first = 0; expert < experts; expert++) {
    next[expert] = first;
    for (int32_t left = counts[expert]; left > 0; batch++) {
      *batch = (expert_batch){expert, first, left / parts(left, most_batch_rows)};
      first += batch->rows, left -= batch->rows;
    }
  }
  for (size_t i = 0; i < rows * picks; i++) places[i] = next[places[i]]++;
  return NULL;
}

static const char *check_places(const tensor *places) {
  REQUIRE(places->rank == 2 && places->shape[1] > 0);
  const int32_t *place = places->data;
  for (size_t i = 0; i < places->elements; i++) REQUIRE(place[i] >= 0 && place[i] < places->elements);
  return NULL;
}

typedef struct {
  const float *x;
  const int32_t *places;
  size_t picks, width;
  float *y;
  const float *shares, *shared, *shared_scores;
} moving;

static void dispatch_row(void *job, size_t row) {
  const moving *m = job;
  for (size_t i = 0; i < m->picks; i++) memcpy(m->y + m->places[row * m->picks + i] * m->width, m->x + row * m->width, m->width * sizeof(float));
}

// dispatch takes [rows, width] and the places, and gives [rows * picks, width].
static const char *dispatch(call *c) {
  const tensor *x = &c->inputs[0], *places = &c->inputs[1];
  CHECK(check_places(places));
  REQUIRE(x->rank == 2 && x->shape[0] == places->shape[0]);
  moving job = {x->data, places->data, places->shape[1], x->shape[1], output(c, 0, (int64_t[]){places->elements, x->shape[1]}, 2)};
  if (job.y) share(c, dispatch_row, &job, x->shape[0], 4 * job.picks * x->elements);
  return NULL;
}

static void add_share(float *sums, const float *x, float share, size_t width) {
  size_t i = 0;
  for (; i + 4 <= width; i += 4) *(quad *)(sums + i) += share * *(const quad *)(x + i);
  for (; i < width; i++) sums[i] += share * x[i];
}

// combine_row adds in the order of the row's own picks, which no other row changes.
static void combine_row(void *job, size_t row) {
  const moving *m = job;
  float *sums = memset(m->y + row * m->width, 0, m->width * sizeof(float));
  for (size_t i = row * m->picks; i < (row + 1) * m->picks; i++) add_share(sums, m->x + m->places[i] * m->width, m->shares[i], m->width);
  if (m->shared) add_share(sums, m->shared + row * m->width, 1 / (1 + expf(-m->shared_scores[row])), m->width);
}

// combine takes the experts' results, the places and the shares. It may take a shared
// expert's results too, with a score for each row, whose sigmoid is their share.
static const char *combine(call *c) {
  const tensor *x = &c->inputs[0], *places = &c->inputs[1], *shares = &c->inputs[2], *shared = &c->inputs[3], *scores = &c->inputs[4];
  CHECK(check_places(places));
  REQUIRE(x->rank == 2 && x->shape[0] == places->elements && shares->elements == places->elements);
  const size_t rows = places->shape[0], width = x->shape[1];
  REQUIRE(!shared->rank || (shared->elements == rows * width && scores->elements == rows));
  moving job = {x->data, places->data, places->shape[1], width, output(c, 0, (int64_t[]){rows, width}, 2), shares->data, shared->data, scores->data};
  if (job.y) share(c, combine_row, &job, rows, 4 * x->elements);
  return NULL;
}

const operation route_operation = {"Route", "ff", "iif", route};
const operation dispatch_operation = {"Dispatch", "fi", "f", dispatch};
const operation combine_operation = {"Combine", "fifff", "f", combine};
