// Attention, a span at a time. Keys lie across the lanes, so that one query and
// many take the same steps. Scores count in powers of two.
#include "attention_fetch.h"
#include "attention_lanes.h"
#include "attention_pages.h"
#include "attention_tiles.h"

enum { page_vectors = page_keys / LANES };

// range is of keys, counted from the start of a span. It may be empty.
typedef struct {
  uint32_t first, end;
} range;

typedef struct {
  const attention *job;
  // start is the position of the span's first key, and keys are those that any query sees.
  size_t start;
  range keys, seen[most_queries];
  const float *key_pages[span_pages], *value_pages[span_pages];
  // The units are those of a narrow cache: of each query, and of its weights.
  float query_units[most_queries], weight_units[most_queries];
  // vectors are the queries, in panels. scores are [page][query][key of the page], and turn into weights.
  float *vectors, *scores, *summaries;
  size_t panel_pitch;
  // ahead fetches the next span.
  page_fetcher ahead;
} span;

static inline range range_in_span(size_t first, size_t end, size_t start) {
  return (range){least(greatest(first, start) - start, span_keys), least(greatest(end, start) - start, span_keys)};
}

static inline bool is_empty(range r) { return r.first >= r.end; }
static inline size_t first_page(range r) { return r.first / page_keys; }
static inline size_t end_page(range r) { return (r.end + page_keys - 1) / page_keys; }
static inline size_t page_words(const memory *m) { return page_keys * words_of_token(m->head_size, m->narrow); }
static inline const float *units_of(const float *page, const memory *m) { return page + page_words(m) - page_keys; }

static inline float *scores_of(const span *s, size_t row, size_t page) { return s->scores + page * s->panel_pitch + row * page_keys; }
static inline size_t panels_of(size_t steps) { return (steps + panel_steps - 1) / panel_steps; }

// aim points the fetcher at a span.
LOOP void aim(page_fetcher *f, const memory *m, size_t start) {
  f->count = f->page_bytes = f->offset = 0;
  if (!m->blocks) return;
  const range keys = range_in_span(m->first, m->end, start);
  for (size_t page = first_page(keys); page < end_page(keys); page++) {
    const size_t offset = page_offset(m, start + page * page_keys);
    f->pages[f->count++] = (const char *)(m->keys + offset), f->pages[f->count++] = (const char *)(m->values + offset);
  }
  f->page_bytes = page_words(m) * sizeof(float), f->step = line_bytes * (fetch_lines / (uint32_t)f->count);
}

LOOP void score_keys(span *s) {
  const memory *m = &s->job->memory;
  const size_t count = s->job->count, size = m->head_size, steps = m->narrow ? size / 2 : size;
  const float *panels[most_head_size / panel_steps];
  word_product p = {
      .a = s->vectors, .a_panel_pitch = s->panel_pitch, .b = panels, .panel_shift = __builtin_ctz(panel_steps), .end = steps, .y_pitch = page_keys,
      .row_units = m->narrow ? s->query_units : NULL, .fetcher = &s->ahead,
  };
  for (size_t page = first_page(s->keys); page < end_page(s->keys); page++) {
    const size_t key = page * page_keys;
    const float *keys = s->key_pages[page];
    for (size_t i = 0; i < panels_of(steps); i++) panels[i] = keys + i * panel_steps * page_keys;
    p.y = scores_of(s, 0, page), p.columns = least(page_keys, s->keys.end - key), p.column_units = units_of(keys, m);
    for (size_t row = 0; row < count; row += attention_rows) {
      const size_t rows = least(attention_rows, count - row);
      if (s->seen[row].first < key + page_keys && s->seen[row + rows - 1].end > key) multiply_queries(&p, row, rows);
    }
  }
}

LOOP void add_bias(const span *s, size_t row) {
  const query *q = &s->job->queries[row];
  const size_t distances = s->job->distances, end = s->seen[row].end;
  const float log2_e = M_LOG2E;
  for (size_t key = s->seen[row].first; key < end;) {
    float *score = scores_of(s, row, key / page_keys) + key % page_keys;
    if (distances) {
      *score += q->bias[least(q->end - 1 - s->start - key++, distances - 1)] * log2_e;
    } else if (key % LANES == 0 && key + LANES <= end) {
      AT(score) += AT(q->bias + s->start + key) * log2_e, key += LANES;
    } else {
      *score += q->bias[s->start + key++] * log2_e;
    }
  }
}

// if_seen keeps the lanes, from this key on, that are in the range. The others may hold anything.
INLINE floats if_seen(range seen, size_t key, floats x, float otherwise) {
  static const int32_t lanes[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const ints keys = *(const ints *)lanes + (int32_t)key;
  return choose((keys >= (int32_t)seen.first) & (keys < (int32_t)seen.end), x, all(otherwise));
}

static inline bool sees_page(range seen, size_t key) { return seen.first <= key && key + page_keys <= seen.end; }

INLINE float best_score(const span *s, size_t row) {
  const range seen = s->seen[row];
  const float *scores = scores_of(s, row, first_page(seen));
  floats best[2] = {all(-INFINITY), all(-INFINITY)};
  for (size_t key = first_page(seen) * page_keys; key < seen.end; key += page_keys, scores += s->panel_pitch) {
    if (sees_page(seen, key)) {
      UNROLLED for (int v = 0; v < page_vectors; v++) best[v % 2] = at_least(best[v % 2], AT(scores + v * LANES));
    } else {
      UNROLLED for (int v = 0; v < page_vectors; v++) best[v % 2] = at_least(best[v % 2], if_seen(seen, key + v * LANES, AT(scores + v * LANES), -INFINITY));
    }
  }
  return largest(at_least(best[0], best[1]));
}

// weigh_page turns a page's scores into weights, and adds them to sums[0]. Narrow
// weights then take the units of their values, and are added to sums[1].
INLINE void weigh_page(float *scores, size_t key, range seen, float best, const float *units, floats sums[2], const bool whole, const bool narrow) {
  UNROLLED for (int v = 0; v < page_vectors; v++) {
    floats weight = power_of_two(AT(scores + v * LANES) - best, narrow), unit = all(1);
    if (narrow) unit = AT(units + v * LANES);
    if (!whole) weight = if_seen(seen, key + v * LANES, weight, 0), unit = if_seen(seen, key + v * LANES, unit, 0);
    sums[0] += weight;
    if (narrow) sums[1] += weight *= unit;
    AT(scores + v * LANES) = weight;
  }
}

// narrow_weights leaves zeros for the span's keys that the query does not see.
INLINE void narrow_weights(const span *s, size_t row) {
  const range seen = s->seen[row];
  const size_t pitch = s->panel_pitch, end = end_page(s->keys);
  const float levels = 1 / s->weight_units[row];
  float *weights = scores_of(s, row, first_page(s->keys));
  for (size_t page = first_page(s->keys); page < end; page++, weights += pitch) {
    if (page < first_page(seen) || page >= end_page(seen)) {
      memset(weights, 0, page_keys / 2 * sizeof(float));
      continue;
    }
    UNROLLED for (int i = 0; i < page_keys / 2; i += LANES) AT(weights + i) = pair_of(AT(weights + i) * levels, AT(weights + page_keys / 2 + i) * levels);
  }
}

// weigh goes over the queries once for each stage, so that their waits overlap.
INLINE void weigh(span *s, const bool narrow) {
  const memory *m = &s->job->memory;
  const size_t count = s->job->count, pitch = summary_floats(m->head_size), page_pitch = s->panel_pitch;
  float *ends = s->summaries + summary_sums(m->head_size);
  for (size_t row = 0; row < count; row++) {
    if (s->job->queries[row].bias) add_bias(s, row);
    ends[row * pitch] = best_score(s, row);
  }
  const size_t units_offset = page_words(m) - page_keys;
  for (size_t row = 0; row < count; row++) {
    const range seen = s->seen[row];
    const float best = ends[row * pitch];
    float *scores = scores_of(s, row, first_page(seen));
    floats sums[2] = {0};
    for (size_t key = first_page(seen) * page_keys; key < seen.end; key += page_keys, scores += page_pitch) {
      const float *units = narrow ? s->value_pages[key / page_keys] + units_offset : NULL;
      if (sees_page(seen, key)) {
        weigh_page(scores, key, seen, best, units, sums, true, narrow);
      } else {
        weigh_page(scores, key, seen, best, units, sums, false, narrow);
      }
    }
    ends[row * pitch + 1] = total(sums[0]);
    if (narrow) s->weight_units[row] = total(sums[1]) * (1 / most_level);
  }
  for (size_t row = 0; narrow && row < count; row++) narrow_weights(s, row);
}

LOOP void multiply_range(word_product *p, size_t row, size_t rows, range keys, bool resumes) {
  p->first = keys.first, p->end = keys.end, p->resumes = resumes;
  if (!resumes || !is_empty(keys)) multiply_queries(p, row, rows);
}

// sum_floats takes together only the keys that all the rows see, since a weight of 0 would not hide a NaN.
LOOP void sum_floats(word_product *p, const range *seen, size_t row, size_t rows) {
  const range shared = {seen[row + rows - 1].first, greatest(seen[row].end, seen[row + rows - 1].first)};
  const bool staggered = seen[row].first < shared.first;
  for (size_t r = row; staggered && r < row + rows; r++) multiply_range(p, r, 1, (range){seen[r].first, least(seen[r].end, shared.first)}, false);
  multiply_range(p, row, rows, shared, staggered);
  for (size_t r = row; seen[row + rows - 1].end > shared.end && r < row + rows; r++) multiply_range(p, r, 1, (range){shared.end, seen[r].end}, true);
}

LOOP void sum_values(span *s) {
  static const float ones[product_width] = {[0 ... product_width - 1] = 1};
  const memory *m = &s->job->memory;
  const size_t count = s->job->count, size = m->head_size, steps = value_steps(m->narrow);
  __attribute__((aligned(64))) float packed[span_pages][page_keys * value_columns];
  const float *panels[span_pages];
  word_product p = {
      .a = s->scores, .a_panel_pitch = s->panel_pitch, .b = panels, .panel_shift = __builtin_ctz(steps), .y_pitch = summary_floats(size),
      .row_units = m->narrow ? s->weight_units : NULL, .column_units = ones, .fetcher = &s->ahead,
  };
  for (size_t column = 0; column < size; column += value_columns) {
    const size_t columns = least(value_columns, size - column);
    for (size_t page = first_page(s->keys); page < end_page(s->keys); page++) {
      panels[page] = s->value_pages[page] + column * steps;
      if (columns < value_columns) widen_panel(panels[page], steps, columns, packed[page]), panels[page] = packed[page];
    }
    p.y = s->summaries + column, p.columns = columns;
    for (size_t row = 0; row < count; row += attention_rows) {
      const size_t rows = least(attention_rows, count - row);
      const range any = {s->seen[row].first, s->seen[row + rows - 1].end};
      if (is_empty(any)) continue;
      if (m->narrow) {
        multiply_range(&p, row, rows, (range){first_page(any) * steps, end_page(any) * steps}, false);
      } else {
        sum_floats(&p, s->seen, row, rows);
      }
    }
  }
}

// summarize gives a weight of 0 to a query that sees none of the span.
LOOP void summarize(span *s) {
  const memory *m = &s->job->memory;
  s->keys = range_in_span(m->first, m->end, s->start);
  for (size_t row = 0; row < s->job->count; row++) s->seen[row] = range_in_span(s->job->queries[row].first, s->job->queries[row].end, s->start);
  fetch_rest(&s->ahead);
  for (size_t i = 0, page = first_page(s->keys); i < s->ahead.count; i += 2, page++) {
    s->key_pages[page] = (const float *)s->ahead.pages[i], s->value_pages[page] = (const float *)s->ahead.pages[i + 1];
  }
  if (s->job->new_tokens) store_tokens(m, s->job->new_tokens, s->start + s->keys.first, s->start + s->keys.end);
  const bool last = s->start + span_keys >= m->end;
  aim(&s->ahead, last ? &s->job->next : m, last ? span_start(s->job->next.first) : s->start + span_keys);
  score_keys(s);
  m->narrow ? weigh(s, true) : weigh(s, false);
  sum_values(s);
}

// merge adds a span's summary to that of the spans before it.
ONCE void merge(float *restrict whole, const float *restrict part, size_t sums) {
  if (part[sums + 1] == 0) return;
  if (whole[sums + 1] == 0) {
    memcpy(whole, part, (sums + 2) * sizeof(float));
    return;
  }
  const float best = whole[sums] > part[sums] ? whole[sums] : part[sums];
  const floats shares = power_of_two((floats){whole[sums] - best, part[sums] - best}, false);
  for (size_t i = 0; i < sums; i += LANES) AT(whole + i) = AT(whole + i) * shares[0] + AT(part + i) * shares[1];
  whole[sums] = best, whole[sums + 1] = whole[sums + 1] * shares[0] + part[sums + 1] * shares[1];
}

INLINE void finish(const float *whole, size_t size, float *result) {
  const float weight = whole[summary_sums(size) + 1];
  size_t i = 0;
  for (; i + LANES <= size; i += LANES) AT(result + i) = AT(whole + i) / weight;
  for (; i < size; i++) result[i] = whole[i] / weight;
}

LOOP void join_spans(float *summaries, size_t pitch, size_t spans, size_t size, float *result) {
  for (size_t i = 1; i < spans; i++) merge(summaries, summaries + i * pitch, summary_sums(size));
  finish(summaries, size, result);
}

// take_query lays a query out for the product.
INLINE void take_query(span *s, size_t row) {
  const attention *job = s->job;
  const size_t size = job->memory.head_size, panels = panels_of(job->memory.narrow ? size / 2 : size);
  float words[panels_of(size) * panel_steps];
  rotate(job->queries[row].vector, job->queries[row].rotation, size, job->scale * M_LOG2E, words);
  if (job->memory.narrow) s->query_units[row] = narrow_in_place(words, size);
  for (size_t panel = 0; panel < panels; panel++) {
    float *to = s->vectors + panel * s->panel_pitch + row * panel_steps;
    UNROLLED for (int i = 0; i < panel_steps; i += LANES) AT(to + i) = AT(words + panel * panel_steps + i);
  }
}

LOOP void attend(const attention *job) {
  // begun is how much this thread has fetched of what it expected to read next.
  static _Thread_local struct {
    const char *page;
    size_t offset;
  } begun;
  const memory *m = &job->memory;
  const size_t count = job->count, size = m->head_size, pitch = summary_floats(size);
  __attribute__((aligned(64))) float vectors[panels_of(size)][count * panel_steps], scores[span_pages][count * page_keys];
  __attribute__((aligned(64))) float wholes[count][pitch], parts[count][pitch];
  span s;
  s.job = job, s.start = span_start(m->first), s.vectors = vectors[0], s.scores = scores[0], s.panel_pitch = count * panel_steps;
  for (size_t row = 0; row < count; row++) {
    for (size_t i = 0; row + 4 < count && i < size; i += line_bytes / sizeof(float)) __builtin_prefetch(job->queries[row + 4].vector + i);
    take_query(&s, row);
  }
  aim(&s.ahead, m, s.start);
  if (s.ahead.count && s.ahead.pages[0] == begun.page) s.ahead.offset = begun.offset;
  s.summaries = job->summaries ? job->summaries : wholes[0];
  summarize(&s);
  for (s.summaries = parts[0]; (s.start += span_keys) < m->end;) {
    summarize(&s);
    for (size_t row = 0; row < count; row++) merge(wholes[row], parts[row], summary_sums(size));
  }
  begun.page = s.ahead.count ? s.ahead.pages[0] : NULL, begun.offset = s.ahead.offset;
  for (size_t row = 0; !job->summaries && row < count; row++) finish(wholes[row], size, job->queries[row].result);
}
