// A team is the session's threads, held for many loops. Each takes its own range
// of a loop's tasks and then helps the others, so nobody waits for one that is late.
#include <sched.h>

#include "operator.h"

enum {
  most_members = 256,
  // A member that has spun so often, for some tens of microseconds, may be keeping the awaited one off a core.
  patience = 2000,
  // Only the leader must look at every range.
  neighbours = 3,
};

// seat has the next task of a member's range in its low half, and the range's end in the high one.
typedef struct {
  _Alignas(64) uint64_t range;
} seat;

typedef struct team {
  void (*lead)(call *);
  call *call;
  size_t size, arrived;
  int64_t dismissed_ns;
  _Alignas(64) bool dismissed;
  // These change only while no task is unfinished.
  _Alignas(64) void (*task)(void *, size_t);
  void *job;
  _Alignas(64) size_t unfinished;
  seat seats[most_members];
} team;

static void spin(size_t *spins) {
  if (++*spins > patience) sched_yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

static bool has_tasks(uint64_t range) { return (uint32_t)range < range >> 32; }

// drain runs a range's tasks. Its owner goes from the front, to read memory in order, and others from the back.
static size_t drain(team *t, seat *s, bool is_own) {
  size_t done = 0;
  for (uint64_t range = __atomic_load_n(&s->range, __ATOMIC_RELAXED); has_tasks(range);) {
    const uint64_t rest = is_own ? range + 1 : range - (UINT64_C(1) << 32);
    if (__atomic_compare_exchange_n(&s->range, &range, rest, true, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
      t->task(t->job, is_own ? (uint32_t)range : rest >> 32);
      range = rest, done++;
    }
  }
  return done;
}

static void work(team *t, size_t member, size_t others) {
  size_t done = 0;
  for (size_t i = 0; i <= others && i < t->size; i++) done += drain(t, &t->seats[(member + i) % t->size], i == 0);
  __atomic_sub_fetch(&t->unfinished, done, __ATOMIC_RELEASE);
}

void run_on_team(team *t, void (*task)(void *, size_t), void *job, size_t tasks) {
  t->task = task, t->job = job;
  __atomic_store_n(&t->unfinished, tasks, __ATOMIC_RELAXED);
  for (size_t member = t->size; member-- > 0;) {
    const uint64_t first = parts(member * tasks, t->size), end = parts((member + 1) * tasks, t->size);
    __atomic_store_n(&t->seats[member].range, end << 32 | first, __ATOMIC_RELEASE);
  }
  work(t, 0, t->size);
  for (size_t spins = 0; __atomic_load_n(&t->unfinished, __ATOMIC_ACQUIRE);) spin(&spins);
}

// join makes the first thread to arrive the leader, so the work is done however few arrive.
static void join(void *gathering, size_t unused) {
  team *t = gathering;
  const size_t member = __atomic_fetch_add(&t->arrived, 1, __ATOMIC_RELAXED);
  if (!member) {
    t->lead(t->call);
    t->dismissed_ns = now_ns();
    __atomic_store_n(&t->dismissed, true, __ATOMIC_RELAXED);
  }
  for (size_t spins = 0; !__atomic_load_n(&t->dismissed, __ATOMIC_RELAXED); spin(&spins)) {
    if (has_tasks(__atomic_load_n(&t->seats[member].range, __ATOMIC_RELAXED))) work(t, member, neighbours), spins = 0;
  }
}

void with_team(call *c, void (*lead)(call *)) {
  if (c->pool->threads < 2 || __atomic_load_n(&c->pool->avoided, __ATOMIC_RELAXED)) {
    lead(c);
    return;
  }
  team t = {.lead = lead, .call = c, .size = c->pool->threads < most_members ? c->pool->threads : most_members};
  call gathering = {.context = c->context};
  c->team = &t;
  run_on_pool(&gathering, join, &t, t.size);
  c->team = NULL;
  // Waiting for a member that has lost its core to leave is a cost of the pool too.
  if (!gathering.status) __atomic_add_fetch(&c->pool->took_ns, now_ns() - t.dismissed_ns, __ATOMIC_RELAXED);
  if (!c->status) c->status = gathering.status;
}
