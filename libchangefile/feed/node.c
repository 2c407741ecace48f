/* Each exported struct owns its own memory, since a consumer may move a child out of its parent. */
#include "feed/node.h"

#include "codec/value.h"

#include <stdio.h>
#include <stdlib.h>

static const struct {
    const char *format;
    uint8_t width;
    const char *extension;
} kinds[] = {
    [ARROW_BOOL] = {"b", 0, NULL},
    [ARROW_INT16] = {"s", 2, NULL},
    [ARROW_INT32] = {"i", 4, NULL},
    [ARROW_INT64] = {"l", 8, NULL},
    [ARROW_FLOAT32] = {"f", 4, NULL},
    [ARROW_FLOAT64] = {"g", 8, NULL},
    [ARROW_DECIMAL] = {"d:", 16, NULL},
    [ARROW_DATE] = {"tdD", 4, NULL},
    [ARROW_TIME] = {"ttu", 8, NULL},
    [ARROW_TIMESTAMP] = {"tsu:", 8, NULL},
    [ARROW_TIMESTAMPTZ] = {"tsu:UTC", 8, NULL},
    [ARROW_UUID] = {"w:16", 16, "arrow.uuid"},
    [ARROW_TEXT] = {"u", 0, NULL},
    [ARROW_JSON] = {"u", 0, "arrow.json"},
    [ARROW_BINARY] = {"z", 0, NULL},
    [ARROW_LIST] = {"+l", 0, NULL},
    [ARROW_MAP] = {"+m", 0, NULL},
    [ARROW_STRUCT] = {"+s", 0, NULL},
    [ARROW_INTERVAL] = {"+s", 0, NULL},
};

static bool has_offsets(const node *n)
{
    return n->type.kind >= ARROW_TEXT && n->type.kind <= ARROW_MAP;
}

static bool init_child(node *n, int index, const char *name, arrow_kind kind, cf_error *error)
{
    return node_init(&n->children[index], name, (arrow_type){.kind = kind}, kind == ARROW_STRUCT ? 2 : 0, error);
}

static bool init_entries(node *map, cf_error *error)
{
    node *entries = map->children;

    if (!init_child(map, 0, "entries", ARROW_STRUCT, error) || !init_child(entries, 0, "key", ARROW_TEXT, error))
        return false;
    entries->is_required = entries->children->is_required = true;
    return init_child(entries, 1, "value", ARROW_TEXT, error);
}

bool node_init(node *n, const char *name, arrow_type type, int child_count, cf_error *error)
{
    arrow_type element = {type.kind, type.precision, type.scale, false};
    int count = type.is_list || type.kind == ARROW_MAP ? 1 : type.kind == ARROW_INTERVAL ? 3 : child_count;

    n->name = name;
    n->type = type.is_list ? (arrow_type){.kind = ARROW_LIST} : type;
    if (count > 0 && !(n->children = allocate((size_t)count * sizeof *n, error)))
        return false;
    n->child_count = count;
    if (type.is_list)
        return node_init(n->children, "element", element, 0, error);
    if (type.kind == ARROW_INTERVAL)
        return init_child(n, 0, "months", ARROW_INT32, error) && init_child(n, 1, "days", ARROW_INT32, error) &&
               init_child(n, 2, "microseconds", ARROW_INT64, error);
    return type.kind != ARROW_MAP || init_entries(n, error);
}

void node_free(node *n)
{
    for (int i = 0; i < n->child_count; i++)
        node_free(&n->children[i]);
    free(n->children);
    buffer_free(&n->validity);
    buffer_free(&n->offsets);
    buffer_free(&n->values);
}

static inline void add_bit(buffer *bits, int64_t index, bool is_set)
{
    if (index % 8 == 0)
        buffer_char(bits, (char)is_set);
    else if (is_set && !bits->failed)
        bits->data[index / 8] = (char)(bits->data[index / 8] | 1 << index % 8);
}

static inline void add_offset(node *n)
{
    size_t end = n->child_count ? (size_t)n->children->length : n->values.size;
    int32_t offset = (int32_t)end;

    if (n->length == 0)
        buffer_append(&n->offsets, &(int32_t){0}, sizeof offset);
    n->offsets.failed |= end > INT32_MAX;
    BUFFER_PUSH(&n->offsets, offset);
}

static inline void count_valid(node *n)
{
    if (n->null_count > 0)
        add_bit(&n->validity, n->length, true);
    n->length++;
}

void node_end_value(node *n)
{
    if (has_offsets(n))
        add_offset(n);
    count_valid(n);
}

void node_add_null(node *n)
{
    static const char zeros[16];

    for (int64_t i = 0; n->null_count == 0 && i < n->length; i++)
        add_bit(&n->validity, i, true);
    add_bit(&n->validity, n->length, false);
    if (has_offsets(n))
        add_offset(n);
    else if (n->type.kind == ARROW_BOOL)
        add_bit(&n->values, n->length, false);
    else if (n->child_count == 0)
        buffer_append(&n->values, zeros, kinds[n->type.kind].width);
    for (int i = 0; !has_offsets(n) && i < n->child_count; i++)
        node_add_null(&n->children[i]);
    n->null_count++;
    n->length++;
}

static void add_interval(node *n, const char *bytes)
{
    interval_parts parts = interval_parts_of(bytes);

    BUFFER_PUSH(&n->children[0].values, parts.months);
    BUFFER_PUSH(&n->children[1].values, parts.days);
    BUFFER_PUSH(&n->children[2].values, parts.microseconds);
    for (int i = 0; i < n->child_count; i++)
        count_valid(&n->children[i]);
}

void node_add(node *n, const cell *c)
{
    int width = kinds[n->type.kind].width;

    if (c->is_null) {
        node_add_null(n);
        return;
    }
    if (width == 8)
        buffer_append(&n->values, &(int64_t){(int64_t)c->number}, 8);
    else if (width == 4)
        buffer_append(&n->values, &(int32_t){(int32_t)c->number}, 4);
    else if (width == 2)
        buffer_append(&n->values, &(int16_t){(int16_t)c->number}, 2);
    else if (n->type.kind == ARROW_DECIMAL)
        BUFFER_PUSH(&n->values, c->number);
    else if (n->type.kind == ARROW_BOOL)
        add_bit(&n->values, n->length, c->number);
    else if (n->type.kind == ARROW_INTERVAL)
        add_interval(n, c->bytes.data);
    else
        buffer_append(&n->values, c->bytes.data, c->bytes.size);
    node_end_value(n);
}

static void cut_bits(buffer *bits, int64_t count)
{
    bits->size = (size_t)(count + 7) / 8;
    if (count % 8)
        bits->data[count / 8] = (char)(bits->data[count / 8] & ((1 << count % 8) - 1));
}

void node_cut(node *n, int64_t length)
{
    if (length == n->length || n->validity.failed || n->offsets.failed || n->values.failed)
        return;
    for (int64_t i = length; n->null_count > 0 && i < n->length; i++)
        n->null_count -= !(n->validity.data[i / 8] & 1 << i % 8);
    cut_bits(&n->validity, n->null_count > 0 ? length : 0);
    if (has_offsets(n)) {
        n->values.size = (size_t)BUFFER_ITEMS(&n->offsets, int32_t)[length];
        n->offsets.size = length > 0 ? (size_t)(length + 1) * sizeof(int32_t) : 0;
    } else if (n->type.kind == ARROW_BOOL) {
        cut_bits(&n->values, length);
    } else {
        n->values.size = (size_t)length * kinds[n->type.kind].width;
    }
    for (int i = 0; i < n->child_count; i++)
        node_cut(&n->children[i], length);
    n->length = length;
}

typedef struct schema_memory {
    char format[32];
    buffer name;
    buffer metadata;
    struct ArrowSchema **pointers;
    struct ArrowSchema children[];
} schema_memory;

static void release_schema(struct ArrowSchema *schema)
{
    schema_memory *m = schema->private_data;

    for (int64_t i = 0; i < schema->n_children; i++)
        if (m->children[i].release)
            m->children[i].release(&m->children[i]);
    buffer_free(&m->name);
    buffer_free(&m->metadata);
    free(m->pointers);
    free(m);
    schema->release = NULL;
}

static void append_pair(buffer *metadata, const char *key, span value)
{
    int32_t sizes[] = {1, (int32_t)strlen(key), (int32_t)value.size};

    buffer_append(metadata, sizes, 2 * sizeof *sizes);
    buffer_string(metadata, key);
    BUFFER_PUSH(metadata, sizes[2]);
    buffer_append(metadata, value.data, value.size);
}

bool node_export_schema(const node *n, span metadata, struct ArrowSchema *schema, cf_error *error)
{
    size_t count = (size_t)n->child_count;
    schema_memory *m = allocate(sizeof *m + count * sizeof *schema, error);

    if (!m)
        return false;
    if (n->type.kind == ARROW_DECIMAL)
        snprintf(m->format, sizeof m->format, "d:%d,%d", n->type.precision, n->type.scale);
    else
        snprintf(m->format, sizeof m->format, "%s", kinds[n->type.kind].format);
    if (kinds[n->type.kind].extension)
        append_pair(&m->metadata, "ARROW:extension:name", span_of(kinds[n->type.kind].extension));
    else if (metadata.size > 0)
        append_pair(&m->metadata, "changefile", metadata);
    buffer_string(&m->name, n->name);
    m->pointers = allocate((count + 1) * sizeof(void *), error);
    *schema = (struct ArrowSchema){.format = m->format,
                                   .name = buffer_text(&m->name),
                                   .metadata = m->metadata.data,
                                   .flags = n->is_required ? 0 : ARROW_FLAG_NULLABLE,
                                   .n_children = n->child_count,
                                   .children = m->pointers,
                                   .release = release_schema,
                                   .private_data = m};

    bool done = m->pointers && buffer_check(&m->name, error) && buffer_check(&m->metadata, error);

    for (size_t i = 0; done && i < count; i++)
        done = node_export_schema(&n->children[i], (span){0}, m->pointers[i] = &m->children[i], error);
    if (!done)
        release_schema(schema);
    return done;
}

typedef struct array_memory {
    const void *buffers[3];
    struct ArrowArray **pointers;
    struct ArrowArray children[];
} array_memory;

static void release_array(struct ArrowArray *array)
{
    array_memory *m = array->private_data;

    for (int64_t i = 0; i < array->n_children; i++)
        if (m->children[i].release)
            m->children[i].release(&m->children[i]);
    for (size_t i = 0; i < LENGTH(m->buffers); i++)
        free((void *)m->buffers[i]);
    free(m->pointers);
    free(m);
    array->release = NULL;
}

static bool hand_over(buffer *b, struct ArrowArray *array, cf_error *error)
{
    bool done = (buffer_reserve(b, 0) && !b->failed) || fail_memory(error);

    array->buffers[array->n_buffers++] = b->data;
    *b = (buffer){0};
    return done;
}

bool node_export_array(node *n, struct ArrowArray *array, cf_error *error)
{
    size_t count = (size_t)n->child_count;
    array_memory *m = allocate(sizeof *m + count * sizeof *array, error);

    if (!m)
        return false;
    m->pointers = allocate((count + 1) * sizeof(void *), error);
    *array = (struct ArrowArray){.length = n->length,
                                 .null_count = n->null_count,
                                 .n_buffers = n->null_count == 0,
                                 .n_children = n->child_count,
                                 .buffers = m->buffers,
                                 .children = m->pointers,
                                 .release = release_array,
                                 .private_data = m};
    if (has_offsets(n) && n->length == 0)
        buffer_append(&n->offsets, &(int32_t){0}, sizeof(int32_t));

    bool done = m->pointers && (n->null_count == 0 || hand_over(&n->validity, array, error)) &&
                (!has_offsets(n) || hand_over(&n->offsets, array, error)) &&
                (n->type.kind > ARROW_BINARY || hand_over(&n->values, array, error));

    n->length = n->null_count = 0;
    for (size_t i = 0; done && i < count; i++)
        done = node_export_array(&n->children[i], m->pointers[i] = &m->children[i], error);
    if (!done)
        release_array(array);
    return done;
}
