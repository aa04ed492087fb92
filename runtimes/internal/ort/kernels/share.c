// Divides an operator's tasks among the session's threads, where that pays.
#include <time.h>

#include "operator.h"

// A long loop outlasts a time slice, so even a displaced thread adds to it.
enum { worth_sharing = 1 << 16, long_loop = 1 << 27 };

void share(call *c, void (*task)(void *, size_t), void *job, size_t tasks, size_t work) {
  const bool avoided = work < long_loop && __atomic_load_n(&c->pool->avoided, __ATOMIC_RELAXED);
  if (tasks < 2 || work < worth_sharing || avoided) {
    for (size_t i = 0; i < tasks; i++) task(job, i);
  } else if (c->team) {
    run_on_team(c->team, task, job, tasks);
  } else {
    run_on_pool(c, task, job, tasks);
    c->used_pool = true;
  }
}

int64_t now_ns(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * INT64_C(1000000000) + t.tv_nsec;
}

// sampled_loop times two of its tasks, since one may lose its core midway.
typedef struct {
  void (*task)(void *, size_t);
  void *job;
  size_t samples[2];
  _Alignas(64) int64_t took_ns[2];
} sampled_loop;

static void run_sampled(void *job, size_t index) {
  sampled_loop *loop = job;
  const bool sampled = index == loop->samples[0] || index == loop->samples[1];
  const int64_t start = sampled ? now_ns() : 0;
  loop->task(loop->job, index);
  if (sampled) loop->took_ns[index == loop->samples[1]] = now_ns() - start;
}

void share_equal(call *c, void (*task)(void *, size_t), void *job, size_t tasks, size_t work) {
  if (tasks < 2 || work < worth_sharing || work >= long_loop) {
    share(c, task, job, tasks, work);
    return;
  }
  loop_cost cost;
  __atomic_load(c->cost, &cost, __ATOMIC_RELAXED);
  const int64_t start = now_ns();
  // Sampling slows a small loop by a twentieth, so one in sixteen is picked, by the clock's microseconds.
  if (cost.work == work && start / 1000 % 16) {
    share(c, task, job, tasks, work);
  } else {
    sampled_loop loop = {task, job, {tasks / 4, 3 * tasks / 4}};
    share(c, run_sampled, &loop, tasks, work);
    cost = (loop_cost){tasks * loop.took_ns[loop.took_ns[1] < loop.took_ns[0]], work};
    __atomic_store(c->cost, &cost, __ATOMIC_RELAXED);
  }
  __atomic_add_fetch(&c->pool->took_ns, now_ns() - start, __ATOMIC_RELAXED);
  __atomic_add_fetch(&c->pool->alone_ns, (int64_t)cost.alone_ns, __ATOMIC_RELAXED);
}
