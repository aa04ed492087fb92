// Brings a span's pages from memory. A core reads many streams twice as fast as
// one, so all the pages advance together.

// A processor may drop requests that it has no room for, so a step asks for no
// more lines than memory delivers during one panel of a product.
enum { line_bytes = 64, fetch_lines = 16 };

typedef struct {
  const char *pages[2 * span_pages];
  // The bytes before offset have been asked for, in every page.
  size_t count, page_bytes, offset, step;
} page_fetcher;

// fetch_more asks for a step of each page, and does not wait.
INLINE void fetch_more(page_fetcher *f) {
  if (f->offset >= f->page_bytes) return;
  for (size_t offset = f->offset, end = f->offset = least(f->page_bytes, offset + f->step); offset < end; offset += line_bytes) {
    for (size_t i = 0; i < f->count; i += 2) __builtin_prefetch(f->pages[i] + offset, 0, 2), __builtin_prefetch(f->pages[i + 1] + offset, 0, 2);
  }
}

// fetch_rest reads what has not been asked for.
INLINE void fetch_rest(const page_fetcher *f) {
  for (size_t offset = f->offset; offset < f->page_bytes; offset += line_bytes) {
    for (size_t i = 0; i < f->count; i += 2) *(volatile const char *)(f->pages[i] + offset), *(volatile const char *)(f->pages[i + 1] + offset);
  }
}
