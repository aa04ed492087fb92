// Works out what each row's adapter adds to a product's sums.
#include "operator.h"

typedef struct {
  const row_group *groups;
  const float *x;
  float *y;
  size_t site, inputs, columns;
} updating;

static const update *updates_of(const row_group *group, size_t site) { return site < group->site_count ? group->sites[site] : NULL; }

static void update_group(void *job, size_t index) {
  const updating *all = job;
  const row_group *group = &all->groups[index];
  const float *x[most_group_rows];
  float *y[most_group_rows];
  for (size_t r = 0; r < group->count; r++) {
    x[r] = all->x + group->rows[r] * all->inputs, y[r] = all->y + group->rows[r] * all->columns;
    // Adding a negative zero keeps every bit of a sum, so a row cannot tell that its neighbours have updates.
    quad *zeros = (quad *)y[r];
    for (size_t i = all->columns / 4; i > 0; i--) *zeros++ = (quad){-0.f, -0.f, -0.f, -0.f};
  }
  for (const update *u = updates_of(group, all->site); u; u = u->next) loops.add_update(u, x, y, group->count);
}

// low_rank takes x as [rows, inputs], and gives [rows, outputs]. If no row has an update here, it gives no rows.
static const char *low_rank(call *c) {
  const tensor *x = &c->inputs[0];
  const row_groups *adapted = &c->adapted[c->with.narrowed != 0];
  REQUIRE(x->rank == 2 && c->with.offset >= 0 && c->with.outputs > 0);
  size_t work = 0;
  for (size_t i = 0; i < adapted->count; i++) {
    for (const update *u = updates_of(&adapted->groups[i], c->with.offset); u; u = u->next) {
      REQUIRE(u->inputs == x->shape[1] && u->columns == c->with.outputs);
      work += adapted->groups[i].count * u->rank * (u->inputs + u->strip_count * strip_width);
    }
  }
  REQUIRE(!work || adapted->rows == x->shape[0]);
  updating job = {adapted->groups, x->data, .site = c->with.offset, .inputs = x->shape[1], .columns = c->with.outputs};
  job.y = output(c, 0, (int64_t[]){work ? adapted->rows : 0, c->with.outputs}, 2);
  // These weights are read for few rows, so each product costs more than a layer's does.
  if (work && job.y) share(c, update_group, &job, adapted->count, 4 * work);
  return NULL;
}

const operation low_rank_operation = {"LowRank", "f", "f", low_rank};
