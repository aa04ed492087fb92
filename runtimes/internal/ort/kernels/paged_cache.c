// Checks a paged cache, and writes a source into it.
#include "paged_cache.h"

const char *open_cache(const call *c, const tensor *keys, const tensor *values, const tensor *table, paged_cache *cache) {
  REQUIRE(keys->rank == 4 && keys->elements > 0 && values->elements == keys->elements && table->rank == 2);
  REQUIRE(c->with.bits == 0 || c->with.bits == 16);
  const bool narrow = c->with.bits;
  *cache = (paged_cache){
      .keys = (float *)keys->data, .values = (float *)values->data, .table = table->data, .blocks = keys->shape[0],
      .block_size = keys->shape[1], .heads = keys->shape[2], .head_size = narrow ? 2 * (keys->shape[3] - 1) : keys->shape[3],
      .rows = table->shape[0], .table_width = table->shape[1], .narrow = narrow,
  };
  REQUIRE(cache->block_size % page_keys == 0 && cache->block_size <= INT32_MAX);
  REQUIRE(cache->head_size > 0 && cache->head_size <= most_head_size);
  return NULL;
}

const char *check_blocks(const paged_cache *cache, size_t row, size_t first, size_t end) {
  const size_t needed = parts(end, cache->block_size);
  REQUIRE(end <= INT32_MAX && needed <= cache->table_width);
  for (size_t i = first / cache->block_size; i < needed; i++) {
    const int32_t block = cache->table[row * cache->table_width + i];
    REQUIRE(block >= 0 && block < cache->blocks);
  }
  return NULL;
}

const char *claim_cache(call *c, size_t index, const tensor *keys, const paged_cache *cache) {
  const void *keys_after = output(c, index, keys->shape, 4), *values_after = output(c, index + 1, keys->shape, 4);
  REQUIRE(keys_after == cache->keys && values_after == cache->values);
  return NULL;
}

typedef struct {
  paged_cache cache;
  const float *keys, *values;
  size_t tokens;
} source;

static void write_page(void *job, size_t page) {
  const source *s = job;
  const size_t first = page * page_keys, size = s->cache.head_size;
  for (size_t head = 0; head < s->cache.heads; head++) {
    const memory m = head_memory(&s->cache, 0, head, first, first + page_keys < s->tokens ? first + page_keys : s->tokens);
    loops.store_tokens(&m, &(new_tokens){s->keys + head * size, s->values + head * size, s->cache.heads * size}, m.first, m.end);
  }
}

// Keys and values are [tokens, width], and are stored from position 0 of the table's one row.
static const char *write_cache(call *c) {
  const tensor *keys = &c->inputs[0], *values = &c->inputs[1], *key_cache = &c->inputs[2];
  source s = {.keys = keys->data, .values = values->data};
  CHECK(open_cache(c, key_cache, &c->inputs[3], &c->inputs[4], &s.cache));
  REQUIRE(keys->rank == 2 && keys->shape[1] == s.cache.heads * s.cache.head_size && values->elements == keys->elements);
  REQUIRE(s.cache.rows == 1);
  s.tokens = keys->shape[0];
  CHECK(check_blocks(&s.cache, 0, 0, s.tokens));
  CHECK(claim_cache(c, 0, key_cache, &s.cache));
  share(c, write_page, &s, parts(s.tokens, page_keys), 16 * keys->elements);
  return NULL;
}

const operation write_cache_operation = {"WriteCache", "ffffi", "ff", write_cache};
