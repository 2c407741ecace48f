/* A first reading finds the tables' OIDs, so that the fold has their rows from before a rename too. */
#include "feed/rows_then.h"

#include "history/compact.h"
#include "spool/reading.h"

typedef struct wanted_tables {
    cf_selector *names;
    map oids;
    map *whole_parents;
    bool is_folding;
    cf_error failure;
} wanted_tables;

static bool is_wanted(void *context, const cf_table *table)
{
    wanted_tables *w = context;
    bool is_named = selector_takes_name(w->names, table);

    if (is_named && !w->failure.code)
        map_put(&w->oids, table->oid, w, &w->failure);
    return w->is_folding ? map_get(&w->oids, table->oid) != NULL : table->partition_strategy != 0;
}

static bool note_parent(wanted_tables *w, const cf_change *change, cf_error *error)
{
    bool is_whole = (change->flags & CF_CREATED) || (change->transaction->flags & (CF_SNAPSHOT | CF_RESNAPSHOT));

    return change->op != CF_SCHEMA || !is_whole || map_put(w->whole_parents, change->table->oid, w->names, error);
}

bool may_lack_partitions(const map *whole_parents, cf_selector *names, const cf_table *table)
{
    if (table->partition_strategy && !map_get(whole_parents, table->oid))
        return true;
    for (int i = 0; i < table->ancestor_count; i++) {
        const cf_ancestor *up = &table->ancestors[i];
        cf_table parent = {.schema = up->schema, .name = up->name, .encoding = table->encoding};

        if (!map_get(whole_parents, up->oid) && selector_takes_name(names, &parent))
            return true;
    }
    return false;
}

static bool is_end(cf_rule rule)
{
    return rule == CF_END;
}

static bool fold(cf_reader *reader, wanted_tables *wanted, int fd, cf_error *error)
{
    cf_rewrite_options options = {.output = {.write = file_write_temporary, .context = &fd}};
    const cf_change *change;
    cf_step step;
    rewrite w;

    cf_reader_set_filter(reader, is_wanted, wanted);
    while ((step = cf_reader_next(reader, &change, error)) == CF_MORE)
        if (!note_parent(wanted, change, error))
            return false;
    wanted->is_folding = true;
    if (step == CF_FAILED || !reader_rewind(reader, error))
        return false;

    bool done = rewrite_open(&w, &options, NULL, error);

    w.assumes_snapshot = true;
    return rewrite_close(&w, done && compact_into(&w, reader, NULL, error), error);
}

bool fold_tables(const cf_arrow_input *input, cf_selector *names, int fd, map *whole_parents, cf_error *error)
{
    for (size_t i = 0; i < input->rule_count; i++)
        if (!is_end(input->rules[i].rule) && !rule_is_on_tables(input->rules[i].rule))
            return fail(error, CF_ERROR_USAGE, "rows can be selected only by their table and an end");

    wanted_tables wanted = {.names = names, .whole_parents = whole_parents};
    cf_selector *end = input_selector(input, is_end, error);
    cf_reader *reader = end ? input_reader(input, end, false, error) : NULL;
    bool done = reader && fold(reader, &wanted, fd, error) && (!wanted.failure.code || fail_memory(error));

    cf_reader_close(reader);
    cf_selector_free(end);
    map_free(&wanted.oids, NULL);
    return done;
}
