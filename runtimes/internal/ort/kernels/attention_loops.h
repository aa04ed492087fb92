// Attention, a span at a time. Keys lie across the lanes, so that one query and
// many take the same steps. Scores count in powers of two.
#include "attention_lanes.h"
#include "attention_pages.h"
#include "attention_tiles.h"

// range is of keys, counted from the start of a span. It may be empty.
typedef struct {
  uint32_t first, end;
} range;

typedef struct {
  const attention *job;
  // start is the position of the span's first key, and keys are those that any query sees.
  size_t start;
  range keys, seen[most_queries];
  float *key_pages[span_pages], *value_pages[span_pages];
  // The units are those of a narrow cache: of each query, and of its weights.
  float query_units[most_queries], weight_units[most_queries];
  const float *vectors;
  // A query's scores turn into its weights.
  float (*scores)[span_keys], *summaries;
} span;

static inline size_t greatest(size_t a, size_t b) { return a > b ? a : b; }

static inline range range_in_span(size_t first, size_t end, size_t start) {
  return (range){least(greatest(first, start) - start, span_keys), least(greatest(end, start) - start, span_keys)};
}

static inline bool is_empty(range r) { return r.first >= r.end; }
static inline size_t first_page(range r) { return r.first / page_keys; }
static inline size_t end_page(range r) { return (r.end + page_keys - 1) / page_keys; }
static inline size_t page_words(const memory *m) { return page_keys * words_of_token(m->head_size, m->narrow); }
static inline const float *units_of(const float *page, const memory *m) { return page + page_words(m) - page_keys; }

// fetcher_of spreads a span of keys or values over so many stretches.
LOOP page_fetcher fetcher_of(const memory *m, const float *tensor, size_t start, size_t stretches) {
  page_fetcher f = {.page_bytes = page_words(m) * sizeof(float)};
  if (!m->blocks) return f;
  const range keys = range_in_span(m->first, m->end, start);
  for (size_t page = first_page(keys); page < end_page(keys); page++) {
    f.pages[f.count++] = (const char *)(tensor + page_offset(m, start + page * page_keys));
  }
  const uint32_t pairs = f.page_bytes / (2 * line_bytes), turns = greatest(1, (uint32_t)stretches / (uint32_t)greatest(1, f.count));
  f.lines_at_once = 2 * ((pairs + turns - 1) / turns);
  return f;
}

// score_keys fetches the span's values meanwhile.
LOOP void score_keys(span *s) {
  const memory *m = &s->job->memory;
  const size_t count = s->job->count, size = m->head_size, steps = m->narrow ? size / 2 : size;
  page_fetcher values = fetcher_of(m, m->values, s->start, (end_page(s->keys) - first_page(s->keys)) * stretches_of(count, steps, m->narrow));
  __attribute__((aligned(64))) float packed[m->blocks ? 1 : size * page_keys];
  word_product p = {
      .a = s->vectors, .a_pitch = size, .panels = {packed}, .panel_shift = 31, .end = steps, .y_pitch = span_keys,
      .row_units = m->narrow ? s->query_units : NULL, .fetcher = &values,
  };
  for (size_t page = first_page(s->keys); page < end_page(s->keys); page++) {
    const size_t key = page * page_keys;
    if (m->blocks) {
      p.panels[0] = s->key_pages[page], p.column_units = units_of(p.panels[0], m);
    } else {
      pack_keys(m->keys + (s->start + key) * m->pitch, m->pitch, s->keys.end - key, size, packed);
    }
    p.y = s->scores[0] + key;
    for (size_t row = 0; row < count; row += FLOAT_ROWS) {
      const size_t rows = least(FLOAT_ROWS, count - row);
      if (s->seen[row].first < key + page_keys && s->seen[row + rows - 1].end > key) multiply_tile(&p, row, rows);
    }
  }
}

LOOP void add_bias(const span *s, size_t row) {
  const query *q = &s->job->queries[row];
  const size_t distances = s->job->distances, end = s->seen[row].end;
  const float log2_e = M_LOG2E;
  float *scores = s->scores[row];
  size_t key = s->seen[row].first;
  for (; !distances && key + LANES <= end; key += LANES) AT(scores + key) += AT(q->bias + s->start + key) * log2_e;
  for (; key < end; key++) scores[key] += q->bias[distances ? least(q->end - 1 - s->start - key, distances - 1) : s->start + key] * log2_e;
}

// if_seen keeps the lanes, from this key on, that are in the range. The others may hold anything.
INLINE floats if_seen(range seen, size_t key, floats x, float otherwise) {
  static const int32_t lanes[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const ints keys = *(const ints *)lanes + (int32_t)key;
  return choose((keys >= (int32_t)seen.first) & (keys < (int32_t)seen.end), x, all(otherwise));
}

static inline bool sees_page(range seen, size_t key) { return seen.first <= key && key + page_keys <= seen.end; }

INLINE float best_score(const float *scores, range seen) {
  floats best[2] = {all(-INFINITY), all(-INFINITY)};
  for (size_t key = first_page(seen) * page_keys; key < seen.end; key += page_keys) {
    if (sees_page(seen, key)) {
      UNROLLED for (int v = 0; v < page_keys / LANES; v++) best[v % 2] = at_least(best[v % 2], AT(scores + key + v * LANES));
    } else {
      for (size_t i = key; i < key + page_keys; i += LANES) best[0] = at_least(best[0], if_seen(seen, i, AT(scores + i), -INFINITY));
    }
  }
  return largest(at_least(best[0], best[1]));
}

// weigh_page turns a page's scores into weights, and adds them to sums[0]. With
// units, the weights take those of their values, and are then added to sums[1].
INLINE void weigh_page(float *scores, size_t key, range seen, float best, const float *units, floats sums[2], const bool whole, const bool narrow) {
  UNROLLED for (int i = 0; i < page_keys; i += LANES) {
    floats weight = power_of_two(AT(scores + key + i) - best), unit = all(1);
    if (narrow) unit = AT(units + i);
    if (!whole) weight = if_seen(seen, key + i, weight, 0), unit = if_seen(seen, key + i, unit, 0);
    sums[0] += weight;
    if (narrow) sums[1] += weight *= unit;
    AT(scores + key + i) = weight;
  }
}

// narrow_weights leaves zeros for the span's keys that the query does not see.
INLINE void narrow_weights(const span *s, size_t row) {
  const range seen = s->seen[row];
  const float levels = 1 / s->weight_units[row];
  for (size_t page = first_page(s->keys); page < end_page(s->keys); page++) {
    const float *from = s->scores[row] + page * page_keys;
    float *to = s->scores[row] + page * page_keys / 2;
    const bool any = !is_empty(seen) && first_page(seen) <= page && page < end_page(seen);
    UNROLLED for (int i = 0; i < page_keys / 2; i += LANES) {
      AT(to + i) = any ? pair_of(AT(from + i) * levels, AT(from + page_keys / 2 + i) * levels) : all(0);
    }
  }
}

// weigh goes over the queries once for each stage, so that their waits overlap.
INLINE void weigh(span *s, const bool narrow) {
  const memory *m = &s->job->memory;
  const size_t count = s->job->count, pitch = summary_floats(m->head_size);
  float *ends = s->summaries + summary_sums(m->head_size);
  for (size_t row = 0; row < count; row++) {
    if (s->job->queries[row].bias) add_bias(s, row);
    ends[row * pitch] = best_score(s->scores[row], s->seen[row]);
  }
  const size_t units_offset = page_words(m) - page_keys;
  for (size_t row = 0; row < count; row++) {
    const range seen = s->seen[row];
    const float best = ends[row * pitch];
    floats sums[2] = {0};
    for (size_t key = first_page(seen) * page_keys; key < seen.end; key += page_keys) {
      const float *units = narrow ? s->value_pages[key / page_keys] + units_offset : NULL;
      if (sees_page(seen, key)) {
        weigh_page(s->scores[row], key, seen, best, units, sums, true, narrow);
      } else {
        weigh_page(s->scores[row], key, seen, best, units, sums, false, narrow);
      }
    }
    ends[row * pitch + 1] = total(sums[0]);
    if (narrow) s->weight_units[row] = total(sums[1]) * (1 / most_level);
  }
  for (size_t row = 0; narrow && row < count; row++) narrow_weights(s, row);
}

LOOP void multiply_range(word_product *p, size_t row, size_t rows, range keys, bool resumes) {
  p->first = keys.first, p->end = keys.end, p->resumes = resumes;
  if (!resumes || !is_empty(keys)) multiply_tile(p, row, rows);
}

// sum_floats takes together only the keys that all the rows see, since a weight of 0 would not hide a NaN.
LOOP void sum_floats(word_product *p, const range *seen, size_t row, size_t rows) {
  const range shared = {seen[row + rows - 1].first, greatest(seen[row].end, seen[row + rows - 1].first)};
  const bool staggered = seen[row].first < shared.first;
  for (size_t r = row; staggered && r < row + rows; r++) multiply_range(p, r, 1, (range){seen[r].first, least(seen[r].end, shared.first)}, false);
  multiply_range(p, row, rows, shared, staggered);
  for (size_t r = row; seen[row + rows - 1].end > shared.end && r < row + rows; r++) multiply_range(p, r, 1, (range){shared.end, seen[r].end}, true);
}

// sum_values fetches the next keys meanwhile.
LOOP void sum_values(span *s) {
  static const float ones[product_width] = {[0 ... product_width - 1] = 1};
  const memory *m = &s->job->memory, *next = s->start + span_keys < m->end ? m : &s->job->next;
  const size_t count = s->job->count, size = m->head_size, steps = panel_steps(m->narrow);
  const size_t span_steps = m->narrow ? (end_page(s->keys) - first_page(s->keys)) * steps : s->keys.end - s->keys.first;
  page_fetcher keys = fetcher_of(next, next->keys, next == m ? s->start + span_keys : next->first / span_keys * span_keys,
                                 summary_sums(size) / value_columns * stretches_of(count, span_steps, m->narrow));
  __attribute__((aligned(64))) float packed[span_pages][page_keys * value_columns];
  word_product p = {
      .a = s->scores[0], .a_pitch = span_keys, .panel_shift = __builtin_ctz(steps), .y_pitch = summary_floats(size),
      .row_units = m->narrow ? s->weight_units : NULL, .column_units = ones, .fetcher = &keys,
  };
  for (size_t column = 0; column < size; column += value_columns) {
    const size_t columns = least(value_columns, size - column);
    for (size_t page = first_page(s->keys); page < end_page(s->keys); page++) {
      const size_t key = page * page_keys;
      p.panels[page] = m->blocks && columns == value_columns ? s->value_pages[page] + column * steps : packed[page];
      if (!m->blocks) {
        pack_values(m->values + (s->start + key) * m->pitch + column, m->pitch, least(page_keys, s->keys.end - key), columns, packed[page]);
      } else if (columns < value_columns) {
        pack_values(s->value_pages[page] + column * steps, columns, steps, columns, packed[page]);
      }
    }
    p.y = s->summaries + column;
    for (size_t row = 0; row < count; row += FLOAT_ROWS) {
      const size_t rows = least(FLOAT_ROWS, count - row);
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
  for (size_t page = first_page(s->keys); m->blocks && page < end_page(s->keys); page++) {
    const size_t offset = page_offset(m, s->start + page * page_keys);
    s->key_pages[page] = m->keys + offset, s->value_pages[page] = m->values + offset;
  }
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
  const floats shares = power_of_two((floats){whole[sums] - best, part[sums] - best});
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

LOOP void attend(const attention *job) {
  const memory *m = &job->memory;
  const size_t count = job->count, size = m->head_size, pitch = summary_floats(size);
  __attribute__((aligned(64))) float vectors[count][size], scores[count][span_keys], wholes[count][pitch], parts[count][pitch];
  span s;
  s.job = job, s.start = m->first / span_keys * span_keys, s.vectors = vectors[0], s.scores = scores;
  for (size_t row = 0; row < count; row++) {
    rotate(job->queries[row].vector, job->queries[row].rotation, size, job->scale * M_LOG2E, vectors[row]);
    if (m->narrow) s.query_units[row] = narrow_in_place(vectors[row], size);
  }
  s.summaries = job->summaries ? job->summaries : wholes[0];
  summarize(&s);
  if (job->summaries) return;
  for (s.summaries = parts[0]; (s.start += span_keys) < m->end;) {
    summarize(&s);
    for (size_t row = 0; row < count; row++) merge(wholes[row], parts[row], summary_sums(size));
  }
  for (size_t row = 0; row < count; row++) finish(wholes[row], size, job->queries[row].result);
}
