/* An external merge sort. */
#include "merge/sorter.h"

#include "base/file.h"

#include <fcntl.h>
#include <stdlib.h>

enum { ITEM_HEADER = 16, WRITE_SIZE = 256 * 1024, READ_SIZE = 32 * 1024, FEWEST_FOR_RADIX = 64, HOLDER_COST = 1024 };

/* An item is the sizes of its key and payload, then both. */
typedef struct sort_entry {
    uint64_t prefix; /* the key's first bytes */
    const char *item;
} sort_entry;

typedef struct sort_run {
    uint64_t start;
    uint64_t offset; /* of what has not been read */
    uint64_t end;
    buffer window;
    size_t at;
    sort_entry head;
} sort_run;

static sort_item open_item(const char *item)
{
    size_t key_size = load_le64(item);

    return (sort_item){{item + ITEM_HEADER, key_size}, {item + ITEM_HEADER + key_size, load_le64(item + 8)}};
}

static size_t item_size(const char *item)
{
    return ITEM_HEADER + load_le64(item) + load_le64(item + 8);
}

static sort_entry entry_of(const char *item)
{
    span key = open_item(item).key;
    char prefix[8] = {0};

    memcpy(prefix, key.data, key.size < sizeof prefix ? key.size : sizeof prefix);
    return (sort_entry){load_be64(prefix), item};
}

static inline int compare_entries(const sort_entry *a, const sort_entry *b)
{
    if (a->prefix != b->prefix)
        return a->prefix < b->prefix ? -1 : 1;

    span x = open_item(a->item).key;
    span y = open_item(b->item).key;
    size_t common = x.size < y.size ? x.size : y.size;
    int order = common > 8 ? memcmp(x.data + 8, y.data + 8, common - 8) : 0;
    return order ? order : (x.size > y.size) - (x.size < y.size);
}

static void merge_sort(sort_entry *entries, sort_entry *spare, size_t count)
{
    size_t half = count / 2;

    if (count < 2)
        return;
    merge_sort(entries, spare, half);
    merge_sort(entries + half, spare, count - half);
    if (compare_entries(&entries[half - 1], &entries[half]) <= 0)
        return;
    memcpy(spare, entries, half * sizeof *entries);
    for (size_t left = 0, right = half, out = 0; left < half;)
        entries[out++] =
            right < count && compare_entries(&entries[right], &spare[left]) < 0 ? entries[right++] : spare[left++];
}

static void radix_sort(sort_entry *entries, sort_entry *spare, size_t count, uint64_t varying)
{
    sort_entry *from = entries;

    for (int shift = 0; shift < 64; shift += 8) {
        size_t starts[257] = {0};

        if (!(varying >> shift & 0xFF))
            continue;
        for (size_t i = 0; i < count; i++)
            starts[(from[i].prefix >> shift & 0xFF) + 1]++;
        for (int i = 1; i < 256; i++)
            starts[i] += starts[i - 1];

        sort_entry *to = from == entries ? spare : entries;
        for (size_t i = 0; i < count; i++)
            to[starts[from[i].prefix >> shift & 0xFF]++] = from[i];
        from = to;
    }
    if (from != entries)
        memcpy(entries, from, count * sizeof *entries);
}

static bool sort_entries(sorter *s, cf_error *error)
{
    sort_entry *entries = BUFFER_ITEMS(&s->entries, sort_entry);
    size_t count = BUFFER_COUNT(&s->entries, sort_entry);
    uint64_t varying = 0;
    bool rising = true;

    for (size_t i = 1; i < count; i++) {
        varying |= entries[i].prefix ^ entries[0].prefix;
        rising &= entries[i].prefix >= entries[i - 1].prefix;
    }
    if (count < 2 || (rising && !s->uneven_keys))
        return true;

    sort_entry *spare = malloc(count * sizeof *spare);
    if (!spare)
        return fail_memory(error);
    if (count < FEWEST_FOR_RADIX) {
        merge_sort(entries, spare, count);
    } else {
        radix_sort(entries, spare, count, rising ? 0 : varying);
        for (size_t first = 0, end = 0; s->uneven_keys && first < count; first = end) {
            while (end < count && entries[end].prefix == entries[first].prefix)
                end++;
            merge_sort(entries + first, spare, end - first);
        }
    }
    free(spare);
    return true;
}

void sort_space_init(sort_space *space, size_t budget)
{
    *space = (sort_space){.budget = budget, .fd = -1};
}

void sort_space_free(sort_space *space)
{
    file_close(&space->fd);
}

static bool append_to_file(sort_space *space, span bytes, cf_error *error)
{
    if (space->fd < 0 && (space->fd = file_temporary(error)) < 0)
        return false;
    space->file_size += bytes.size;
    return file_write(space->fd, bytes.data, bytes.size, TEMPORARY_FILE_NAME, error);
}

static bool read_from_file(const sort_space *space, uint64_t offset, size_t size, buffer *into, cf_error *error)
{
    char *room = buffer_extend(into, size);

    if (!room)
        return fail_memory(error);

    ssize_t got = file_read_at(space->fd, room, size, offset, TEMPORARY_FILE_NAME, error);
    return got >= 0 && ((size_t)got == size || fail(error, CF_ERROR_TEMPORARY, TEMPORARY_FILE_NAME " is cut short"));
}

bool sort_space_write(sort_space *space, span bytes, file_extent *extent, cf_error *error)
{
    *extent = (file_extent){space->file_size, bytes.size};
    return append_to_file(space, bytes, error);
}

bool sort_space_read(const sort_space *space, file_extent extent, buffer *into, cf_error *error)
{
    buffer_reset(into);
    return read_from_file(space, extent.offset, extent.size, into, error);
}

static void release_memory(sorter *s)
{
    if (s->holder_link) {
        *s->holder_link = s->next_holder;
        if (s->next_holder)
            s->next_holder->holder_link = s->holder_link;
    }
    s->holder_link = NULL;
    s->space->used -= s->used;
    s->used = s->next_entry = 0;
    arena_free(&s->memory);
    buffer_free(&s->entries);
}

static bool spill(sorter *s, cf_error *error)
{
    sort_run run = {.start = s->space->file_size, .offset = s->space->file_size};
    buffer out = {0};
    bool done = sort_entries(s, error);

    for (size_t i = 0, count = BUFFER_COUNT(&s->entries, sort_entry); done && i < count; i++) {
        const char *item = BUFFER_ITEMS(&s->entries, sort_entry)[i].item;
        bool large = item_size(item) >= WRITE_SIZE;

        if (!large)
            buffer_append(&out, item, item_size(item));
        if (large || out.size >= WRITE_SIZE || i + 1 == count) {
            done = buffer_check(&out, error) && append_to_file(s->space, buffer_span(&out), error) &&
                   (!large || append_to_file(s->space, (span){item, item_size(item)}, error));
            out.size = 0;
        }
    }
    buffer_free(&out);
    release_memory(s);
    run.end = s->space->file_size;
    BUFFER_PUSH(&s->runs, run);
    return done && buffer_check(&s->runs, error);
}

static bool spill_all(sort_space *space, cf_error *error)
{
    for (sorter *s = space->holders, *next; s; s = next) {
        next = s->next_holder;
        if (!s->reading && !spill(s, error))
            return false;
    }
    return true;
}

bool sorter_add(sorter *s, span key, span payload, cf_error *error)
{
    sort_space *space = s->space;
    size_t size = ITEM_HEADER + key.size + payload.size;
    size_t cost = size + 3 * sizeof(sort_entry) + (s->holder_link ? 0 : HOLDER_COST);
    char *item = arena_alloc(&s->memory, size);

    if (!item)
        return fail_memory(error);
    if (!s->holder_link) {
        s->next_holder = space->holders;
        s->holder_link = &space->holders;
        if (s->next_holder)
            s->next_holder->holder_link = &s->next_holder;
        space->holders = s;
    }
    store_le64(item, key.size);
    store_le64(item + 8, payload.size);
    memcpy(item + ITEM_HEADER, key.data, key.size);
    memcpy(item + ITEM_HEADER + key.size, payload.data, payload.size);

    sort_entry entry = entry_of(item);
    BUFFER_PUSH(&s->entries, entry);
    s->uneven_keys |= key.size > sizeof entry.prefix || (s->count > 0 && key.size != s->key_size);
    s->key_size = key.size;
    s->count++;
    s->used += cost;
    space->used += cost;
    return buffer_check(&s->entries, error) &&
           (!space->budget || space->used <= space->budget || spill_all(space, error));
}

static bool fill(const sorter *s, sort_run *run, size_t needed, cf_error *error)
{
    buffer *window = &run->window;

    if (window->size - run->at >= needed)
        return true;
    if (run->at > 0)
        memmove(window->data, window->data + run->at, window->size -= run->at);
    run->at = 0;

    size_t size = needed - window->size + READ_SIZE;
    size = size < run->end - run->offset ? size : (size_t)(run->end - run->offset);
    run->offset += size;
    return read_from_file(s->space, run->offset - size, size, window, error);
}

/* Leaves the head's item NULL at the run's end. */
static bool advance_run(const sorter *s, sort_run *run, cf_error *error)
{
    run->at += run->head.item ? item_size(run->head.item) : 0;
    run->head.item = NULL;
    if (run->at == run->window.size && run->offset == run->end) {
        buffer_free(&run->window);
        return true;
    }
    if (!fill(s, run, ITEM_HEADER, error) || !fill(s, run, item_size(run->window.data + run->at), error))
        return false;
    run->head = entry_of(run->window.data + run->at);
    return true;
}

/* Earlier runs hold earlier items, and ended runs sink. */
static bool run_is_before(const sort_run *a, const sort_run *b)
{
    if (!a->head.item || !b->head.item)
        return a->head.item != NULL;

    int order = compare_entries(&a->head, &b->head);
    return order ? order < 0 : a->start < b->start;
}

static void sift_down(sort_run *runs, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && run_is_before(&runs[child + 1], &runs[child]);
        if (!run_is_before(&runs[child], &runs[at]))
            break;

        sort_run swapped = runs[at];
        runs[at] = runs[child];
        runs[child] = swapped;
    }
}

static bool start_reading(sorter *s, cf_error *error)
{
    s->reading = true;

    /* What is being read cannot spill, so it must leave room for others. */
    if (s->runs.size == 0 && (!s->space->budget || s->used <= s->space->budget / 2))
        return sort_entries(s, error);
    if (s->entries.size > 0 && !spill(s, error))
        return false;

    sort_run *runs = BUFFER_ITEMS(&s->runs, sort_run);
    size_t count = BUFFER_COUNT(&s->runs, sort_run);
    for (size_t i = count; i-- > 0;) {
        if (!advance_run(s, &runs[i], error))
            return false;
        sift_down(runs, count, i);
    }
    return true;
}

cf_step sorter_next(sorter *s, sort_item *item, cf_error *error)
{
    bool first = !s->reading;

    if (first && !start_reading(s, error))
        return CF_FAILED;
    if (s->runs.size == 0) {
        const sort_entry *entries = BUFFER_ITEMS(&s->entries, sort_entry);
        size_t count = BUFFER_COUNT(&s->entries, sort_entry);

        if (s->next_entry == count)
            return CF_DONE;
        if (s->next_entry + 8 < count)
            __builtin_prefetch(entries[s->next_entry + 8].item);
        *item = open_item(entries[s->next_entry++].item);
        return CF_MORE;
    }

    sort_run *runs = BUFFER_ITEMS(&s->runs, sort_run);
    if (!first && runs->head.item) {
        if (!advance_run(s, runs, error))
            return CF_FAILED;
        sift_down(runs, BUFFER_COUNT(&s->runs, sort_run), 0);
    }
    if (!runs->head.item)
        return CF_DONE;
    *item = open_item(runs->head.item);
    return CF_MORE;
}

void sorter_clear(sorter *s)
{
    if (!s->space)
        return;
    for (size_t i = 0; i < BUFFER_COUNT(&s->runs, sort_run); i++) {
        sort_run *run = &BUFFER_ITEMS(&s->runs, sort_run)[i];

        /* Giving the disk space back is only a courtesy. */
        fallocate(s->space->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)run->start,
                  (off_t)(run->end - run->start));
        buffer_free(&run->window);
    }
    release_memory(s);
    buffer_free(&s->runs);
    *s = (sorter){.space = s->space};
}
