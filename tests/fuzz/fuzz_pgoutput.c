/* pgoutput's messages, each after a byte with its size. Whatever they give, a file must be able to hold. */
#include "consume.h"

#include "capture/pgoutput_changes.h"
#include "codec/value.h"

#include <stdlib.h>

static const cf_table *make_table(void)
{
    static const cf_column columns[] = {
        {.name = "id", .number = 1, .storage = CF_INT4, .type = {"pg_catalog", "int4"}},
        {.name = "amount", .number = 2, .storage = CF_NUMERIC, .type = {"pg_catalog", "numeric"}},
        {.name = "doc", .number = 3, .storage = CF_JSONB, .type = {"pg_catalog", "jsonb"}},
        {.name = "note", .number = 5, .storage = CF_TEXT, .type = {"pg_catalog", "text"}}};
    cf_table table = {16384, "public", "t", "UTF8", 'f', .columns = columns, .column_count = LENGTH(columns)};

    return cf_table_create(&table, &(cf_error){0});
}

static void check_row(const cf_table *table, const cf_value *row)
{
    for (int i = 0; row && i < table->column_count; i++)
        if (value_present(&row[i]) && !value_is_valid(&row[i], table->columns[i].storage))
            abort();
}

static bool take(pgoutput_changes *p, span message, bool *is_inside)
{
    const cf_change *change;
    cf_error error;
    cf_step step = hold_load(&p->held, message, &error) ? CF_MORE : CF_FAILED;

    while (step == CF_MORE && (step = changes_next(p, &change, &error)) == CF_MORE) {
        if ((change->op == CF_BEGIN) == *is_inside)
            abort();
        *is_inside = change->op != CF_COMMIT;
        check_row(change->table, change->old_row);
        check_row(change->table, change->new_row);
    }
    return step == CF_DONE;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    catalog_watch watch = {.seen = {.horizon = 1000, .wal_end = UINT64_MAX}};
    const cf_table *table = make_table();
    pgoutput_changes *p = calloc(1, sizeof *p);
    bool is_inside = false;
    cf_error error;

    if (!table || !p || !map_put(&watch.known.tables, table->oid, (void *)table, &error))
        abort();
    for (int xid = 0; xid < OUTCOME_PAGE_SIZE; xid++)
        watch.outcomes.pages[0].outcomes[xid] = xid % 2 ? OUTCOME_COMMITTED : OUTCOME_ABORTED;
    p->watch = &watch;
    p->selector = cf_selector_create(&error);
    for (size_t at = 0; at < size && data[at] < size - at; at += 1 + data[at])
        if (!take(p, (span){(const char *)data + at + 1, data[at]}, &is_inside))
            break;
    cf_selector_free(p->selector);
    changes_free(p);
    free(p);
    watch_close(&watch);
    return 0;
}
