/* jsonb as jsonb_out prints it, straight from the stored tree and with no allocation. */
#include "jsonb_text.h"

#include "stored_numeric.h"
#include "text_limit.h"

#include "base/escape.h"

#include "utils/jsonb.h"

/* A place among a container's children. */
typedef struct walk {
    const JEntry *entry;
    const char *data;
    uint32 offset;
} walk;

static void append_container(buffer *out, const JsonbContainer *container);

static void append_child(buffer *out, walk *w)
{
    JEntry entry = *w->entry++;
    uint32 start = w->offset;

    JBE_ADVANCE_OFFSET(w->offset, entry);
    if (JBE_ISSTRING(entry)) {
        escape_json_bytes(out, (span){w->data + start, w->offset - start});
    } else if (JBE_ISNUMERIC(entry)) {
        const char *number = w->data + INTALIGN(start);
        numeric_parts digits = numeric_unpack(VARDATA_ANY(number), VARSIZE_ANY_EXHDR(number));

        check_text_growth(out);
        numeric_append_text(out, &digits);
    } else if (JBE_ISCONTAINER(entry)) {
        append_container(out, (const JsonbContainer *)(w->data + INTALIGN(start)));
    } else {
        buffer_string(out, JBE_ISNULL(entry) ? "null" : JBE_ISBOOL_TRUE(entry) ? "true" : "false");
    }
}

static void append_container(buffer *out, const JsonbContainer *container)
{
    uint32 count = JsonContainerSize(container);
    bool is_object = JsonContainerIsObject(container);
    walk first = {container->children, (const char *)(container->children + (is_object ? 2 * count : count)), 0};

    check_stack_depth();
    if (JsonContainerIsScalar(container)) {
        append_child(out, &first);
        return;
    }

    /* An object has all its keys, then all its values. */
    walk values = {first.entry + count, first.data, is_object ? getJsonbOffset(container, (int)count) : 0};
    buffer_char(out, is_object ? '{' : '[');
    for (uint32 i = 0; i < count; i++) {
        if (i > 0)
            buffer_string(out, ", ");
        append_child(out, &first);
        if (is_object) {
            buffer_string(out, ": ");
            append_child(out, &values);
        }
    }
    buffer_char(out, is_object ? '}' : ']');
}

void jsonb_append_text(buffer *out, Datum datum)
{
    append_container(out, &DatumGetJsonbP(datum)->root);
}
