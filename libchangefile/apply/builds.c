/* The largest tables go first. Only plain indexes can be built on one table at the same time. */
#include "apply/builds.h"

#include "apply/spread.h"
#include "base/clock.h"
#include "base/escape.h"
#include "codec/object.h"

#include <stdlib.h>

#define LEAST_SORT_MEMORY_KB "196608"

enum { SMALLEST_TO_VACUUM = 1024 * 1024 };

typedef struct build {
    ddl_statement *statement;
    uint32_t table; /* the source's OID */
    uint64_t table_bytes;
    bool runs_alone;
    bool vacuums;
    bool is_started;
} build;

typedef struct build_lane {
    target target;
    task task;
    build *running;
    bool succeeded;
    cf_error error;
} build_lane;

typedef struct builder {
    target *own;
    build *builds;
    size_t count;
    size_t first_waiting;
    size_t ended;
    build_lane lanes[CF_MAX_JOBS];
} builder;

static void list_builds(ddl_plan *plan, size_t first, buffer *list)
{
    bool validates = diff_is(BUFFER_ITEMS(&plan->statements, ddl_statement)[first].about, KIND_FOREIGN_KEY);

    for (size_t i = first; i < BUFFER_COUNT(&plan->statements, ddl_statement); i++) {
        ddl_statement *s = &BUFFER_ITEMS(&plan->statements, ddl_statement)[i];

        if (validates ? !diff_is(s->about, KIND_FOREIGN_KEY)
                      : !diff_is(s->about, KIND_KEY) && !diff_is(s->about, KIND_INDEX))
            return;
        if ((s->flags & (DDL_BUILDS | DDL_IMPLIED)) == DDL_BUILDS) {
            build b = {
                .statement = s, .table = s->about->after->table_oid, .runs_alone = !diff_is(s->about, KIND_INDEX)};

            BUFFER_PUSH(list, b);
        }
        s->flags &= ~(unsigned)DDL_BUILDS;
    }
}

static bool weigh_tables(builder *b, cf_error *error)
{
    buffer names = {0};
    buffer name = {0};

    for (size_t i = 0; i < b->count; i++) {
        const cf_object *index = b->builds[i].statement->about->after;

        name.size = 0;
        escape_regclass(&name, index->schema, index->table);
        escape_array_element(&names, buffer_text(&name));
    }
    buffer_char(&names, '}');

    PGresult *sizes = buffer_check(&names, error)
                          ? session_query(&b->own->session, error,
                                          "SELECT pg_relation_size(to_regclass(name)) FROM unnest($1::text[]) name",
                                          buffer_text(&names), NULL)
                          : NULL;

    for (int i = 0; i < PQntuples(sizes); i++)
        b->builds[i].table_bytes = field_number(sizes, i, 0);
    PQclear(sizes);
    buffer_free(&names);
    buffer_free(&name);
    return sizes != NULL;
}

static int compare_builds(const void *a, const void *b)
{
    const build *x = a;
    const build *y = b;

    if (x->table_bytes != y->table_bytes)
        return x->table_bytes > y->table_bytes ? -1 : 1;
    if (x->table != y->table)
        return x->table < y->table ? -1 : 1;
    return (x->statement > y->statement) - (x->statement < y->statement);
}

static void order_builds(builder *b)
{
    qsort(b->builds, b->count, sizeof *b->builds, compare_builds);
    for (build *each = b->builds; each < b->builds + b->count; each++) {
        each->vacuums = (each == b->builds || each[-1].table != each->table) &&
                        each->table_bytes >= SMALLEST_TO_VACUUM && !diff_is(each->statement->about, KIND_FOREIGN_KEY);
        each->runs_alone |= each->vacuums;
    }
}

static bool is_blocked(const builder *b, const build *waiting)
{
    for (const build_lane *lane = b->lanes; lane < b->lanes + b->own->options->jobs; lane++)
        if (lane->running && lane->running->table == waiting->table &&
            (lane->running->runs_alone || waiting->runs_alone))
            return true;
    return false;
}

static build *next_build(builder *b)
{
    while (b->first_waiting < b->count && b->builds[b->first_waiting].is_started)
        b->first_waiting++;
    for (build *waiting = b->builds + b->first_waiting; waiting < b->builds + b->count; waiting++)
        if (!waiting->is_started && !is_blocked(b, waiting))
            return waiting;
    return NULL;
}

/* A validation plans a query with our rights, and the tables have their owners by now. */
static bool pass_guard(target *lane, const cf_object *foreign_key, cf_error *error)
{
    const char *definition = object_trait(foreign_key, "definition");
    guard g = {0};

    guard_add_table(&g, NULL, &(cf_table){.schema = foreign_key->schema, .name = foreign_key->table}, 0);
    trust_add_referenced(&g.subject, definition ? definition : "");
    return guard_pass_for_ddl(&g, lane, error);
}

/* It sets the hint bits that the build would set, and lets a validation read the indexes alone. */
static bool vacuum(session *s, const cf_object *index, cf_error *error)
{
    buffer_string(&s->sql, "VACUUM (TRUNCATE off, PROCESS_TOAST off) ");
    escape_qualified(&s->sql, index->schema, index->table);
    return session_run_buffer(s, error);
}

/* Two indexes merge in less time than a hash table takes, and in no memory. The planner has no statistics to see it. */
static bool choose_merge(session *s, const cf_object *foreign_key, bool *merges, cf_error *error)
{
    buffer table = {0};

    escape_regclass(&table, foreign_key->schema, foreign_key->table);

    PGresult *result = session_query(
        s, error,
        "SELECT set_config('enable_mergejoin', 'on', true), set_config('enable_nestloop', 'off', true)"
        " FROM pg_constraint WHERE conrelid = to_regclass($1) AND conname = $2 AND EXISTS (SELECT FROM pg_index"
        "  JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam WHERE indrelid = conrelid"
        "  AND amname = 'btree' AND indpred IS NULL AND (indkey::int2[])[0:cardinality(conkey) - 1] = conkey)",
        buffer_text(&table), foreign_key->name, NULL);

    *merges = PQntuples(result) > 0;
    PQclear(result);
    buffer_free(&table);
    return result != NULL;
}

static bool build_on(target *lane, const build *b, cf_error *error)
{
    const ddl_statement *s = b->statement;
    const cf_object *object = s->about->after;
    bool validates = diff_is(s->about, KIND_FOREIGN_KEY);
    bool merges = false;

    return (!b->vacuums || vacuum(&lane->session, object, error)) && session_run(&lane->session, "BEGIN", error) &&
           (!validates || (pass_guard(lane, object, error) && choose_merge(&lane->session, object, &merges, error))) &&
           guarded_ddl(lane, s->sql, s->flags & DDL_HAS_CODE, validates && !merges, error) &&
           session_run(&lane->session, "COMMIT", error);
}

static void *run_build(void *argument)
{
    build_lane *lane = argument;

    lane->succeeded = build_on(&lane->target, lane->running, &lane->error);
    return NULL;
}

static bool open_lane(target *lane, const target *own, cf_error *error)
{
    if (lane->session.connection)
        return true;
    if (!lane_open(lane, own, error))
        return false;
    lane->has_lock_timeout = false; /* nobody uses these tables yet */
    return session_run(&lane->session,
                       "SELECT set_config(name, '" LEAST_SORT_MEMORY_KB "', false) FROM pg_settings"
                       " WHERE name = 'maintenance_work_mem' AND setting::int < " LEAST_SORT_MEMORY_KB,
                       error);
}

static bool start_next(builder *b, build_lane *lane, cf_error *error)
{
    build *next = next_build(b);

    if (!next)
        return true;
    if (!open_lane(&lane->target, b->own, error))
        return false;
    next->is_started = true;
    lane->running = next;
    task_start(&lane->task, run_build, lane);
    return true;
}

static bool end_build(builder *b, build_lane *lane, cf_error *error)
{
    session_await_task(&lane->target.session, &lane->task);
    lane->running->statement->flags |= lane->succeeded ? DDL_DONE : 0;
    lane->running = NULL;
    b->ended++;
    target_rollback(&lane->target);
    if (lane->target.session.lost)
        *error = lane->error;
    return !lane->target.session.lost;
}

static bool run_all(builder *b, build_reporter reporter, cf_error *error)
{
    const cf_apply_options *options = b->own->options;

    for (; b->ended < b->count; clock_sleep(1)) {
        reporter.report(reporter.context, b->ended, b->count);
        if (observer_stops(&options->observer))
            return fail(error, CF_ERROR_TEMPORARY, "stopped while building indexes");
        for (build_lane *lane = b->lanes; lane < b->lanes + options->jobs; lane++)
            if ((lane->running && task_join(&lane->task, 0) && !end_build(b, lane, error)) ||
                (!lane->running && !start_next(b, lane, error)))
                return false;
    }
    return true;
}

bool builds_run(target *own, ddl_plan *plan, size_t first, build_reporter reporter, cf_error *error)
{
    builder *b = allocate(sizeof *b, error);
    buffer list = {0};

    if (!b)
        return false;
    list_builds(plan, first, &list);
    b->own = own;
    b->builds = BUFFER_ITEMS(&list, build);
    b->count = BUFFER_COUNT(&list, build);

    bool done = buffer_check(&list, error) && (b->count == 0 || weigh_tables(b, error));

    if (done && b->count > 0)
        order_builds(b);
    done = done && run_all(b, reporter, error);
    for (build_lane *lane = b->lanes; lane < b->lanes + LENGTH(b->lanes); lane++) {
        if (lane->running)
            end_build(b, lane, &(cf_error){0});
        target_close(&lane->target);
    }
    buffer_free(&list);
    free(b);
    return done;
}
