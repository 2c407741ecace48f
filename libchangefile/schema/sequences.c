/*
 * Sequences are not in the stream, so they are read in the present. A sample then waits until the stream has reached
 * that present, and follows the renames that pass meanwhile.
 */
#include "schema/sequences.h"

#include "base/clock.h"
#include "codec/object.h"
#include "schema/catalog_sql.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

enum { SEAL_PATIENCE_MILLISECONDS = 3000 };

enum { OID, SCHEMA, NAME, START, GRANT, TABLE_SCHEMA, TABLE_NAME, IS_ROOT };

// clang-format off
#define SEQUENCE_FIELDS \
    "SELECT seqrelid, n.nspname, c.relname, seqstart, CASE WHEN NOT has_sequence_privilege(seqrelid, 'SELECT')" \
    "  THEN format('GRANT SELECT ON SEQUENCE %I.%I TO %I;', n.nspname, c.relname, current_user)" \
    "  WHEN NOT has_schema_privilege(n.oid, 'USAGE')" \
    "  THEN format('GRANT USAGE ON SCHEMA %I TO %I;', n.nspname, current_user) END"
#define SEQUENCES " FROM pg_sequence, " ROW_OF("pg_class", "seqrelid") " c, " ROW_OF("pg_namespace", "relnamespace") " n"
#define HAS_VALUE " WHERE c.relpersistence = 'p' OR c.relpersistence = 'u' AND NOT pg_is_in_recovery()"

static const named_query all_query = {"sequences", SEQUENCE_FIELDS SEQUENCES HAS_VALUE " ORDER BY 1"};

/* A row for each table of each sequence, followed by one for each of the table's ancestors. */
static const named_query by_table_query = {
    "sequences_by_table",
    SEQUENCE_FIELDS ", tn.nspname, t.relname, NOT t.relispartition" SEQUENCES ", LATERAL "
    TABLES_OF_SEQUENCE("seqrelid") " u, LATERAL (WITH RECURSIVE chain(id, depth) AS (SELECT relation, 0 UNION ALL"
    "  SELECT (SELECT inhparent FROM pg_inherits WHERE inhrelid = id), depth + 1 FROM chain"
    "  WHERE (SELECT relispartition FROM pg_class WHERE oid = id)) TABLE chain) chain, " ROW_OF("pg_class", "id") " t, "
    ROW_OF("pg_namespace", "t.relnamespace") " tn" HAS_VALUE " ORDER BY 1, relation, depth"};
// clang-format on

static sequence_reading *readings_of(const sampler *s, size_t *count)
{
    *count = BUFFER_COUNT(&s->readings, sequence_reading);
    return BUFFER_ITEMS(&s->readings, sequence_reading);
}

static bool warn_once(sampler *s, const sequence_reading *r, const char *why, const char *remedy, cf_error *error)
{
    if (map_get(&s->warned, r->oid))
        return true;
    observer_log(s->observer, "warning: the spool lacks the value of sequence \"%s.%s\", %s%s", r->schema, r->name, why,
                 remedy);
    return map_put(&s->warned, r->oid, s, error);
}

static bool take_sequence(void *context, const catalog_row *row, cf_error *error)
{
    sampler *s = context;
    size_t count;
    const sequence_reading *earlier = readings_of(s, &count);
    sequence_reading r = {.oid = (uint32_t)strtoul(row->fields[OID].value, NULL, 10),
                          .start = strtoll(row->fields[START].value, NULL, 10)};

    if (count > 0 && earlier[count - 1].oid == r.oid)
        return true;
    r.schema = arena_string(&s->memory, row->fields[SCHEMA].value);
    r.name = arena_string(&s->memory, row->fields[NAME].value);
    if (row->fields[GRANT].value)
        return warn_once(s, &r, "which the role may not read; run: ", row->fields[GRANT].value, error);
    BUFFER_PUSH(&s->readings, r);
    return buffer_check(&s->readings, error);
}

static bool take_table(void *context, const catalog_row *row, cf_error *error)
{
    sampler *s = context;
    cf_ancestor link = {0, arena_string(&s->memory, row->fields[TABLE_SCHEMA].value),
                        arena_string(&s->memory, row->fields[TABLE_NAME].value)};

    BUFFER_PUSH(&s->ancestors, link);
    if (*row->fields[IS_ROOT].value != 't' || s->ancestors.failed)
        return buffer_check(&s->ancestors, error);

    const cf_ancestor *chain = BUFFER_ITEMS(&s->ancestors, cf_ancestor);
    cf_table table = {.schema = chain->schema,
                      .name = chain->name,
                      .encoding = s->spool ? spool_control(s->spool)->source.encoding : s->encoding,
                      .ancestors = chain + 1,
                      .ancestor_count = (int)BUFFER_COUNT(&s->ancestors, cf_ancestor) - 1};

    s->ancestors.size = 0;
    return !selector_takes_name(s->selector, &table) || take_sequence(s, row, error);
}

bool sampler_list(sampler *s, catalog_asker ask, void *context, cf_error *error)
{
    bool by_table = selector_chooses_tables(s->selector);
    catalog_request request = {by_table ? &by_table_query : &all_query, .take = by_table ? take_table : take_sequence,
                               .taker = s};

    s->due_at = 0;
    buffer_reset(&s->readings);
    buffer_reset(&s->ancestors);
    arena_reset(&s->memory);
    return selector_makes_patch(s->selector) ||
           (ask(context, &request, error) && (!s->memory.failed || fail_memory(error)));
}

/* 0 for a sequence of which there is nothing to say. */
static uint64_t fingerprint(const sequence_reading *r)
{
    int64_t state[] = {r->oid, r->value, r->called};

    return r->is_read && (r->called || r->value != r->start) ? XXH3_64bits(state, sizeof state) : 0;
}

static bool remember(sampler *s, cf_error *error)
{
    size_t count;
    const sequence_reading *readings = readings_of(s, &count);

    map_free(&s->written, NULL);
    for (size_t i = 0; i < count; i++)
        if (!map_put(&s->written, fingerprint(&readings[i]), s, error))
            return false;
    if (s->spool)
        spool_note_sampled(s->spool, s->digest);
    return true;
}

static bool mark_news(sampler *s, bool *has_news, cf_error *error)
{
    size_t count;
    sequence_reading *readings = readings_of(s, &count);

    *has_news = false;
    s->digest = 0;
    for (sequence_reading *r = readings; count > 0 && r < readings + count; r++) {
        uint64_t state = fingerprint(r);

        s->digest ^= state;
        *has_news |= r->is_news = state && !map_get(&s->written, state);
        if (r->is_locked && !warn_once(s, r, "which DDL keeps locked, until a later sample", "", error))
            return false;
    }
    return true;
}

bool sampler_find_news(sampler *s, bool *has_news, cf_error *error)
{
    if (!mark_news(s, has_news, error))
        return false;

    /* The digest is all that an earlier run has left. */
    *has_news &= s->written.count > 0 || !s->spool || s->digest != spool_control(s->spool)->sample_digest;
    return *has_news || remember(s, error);
}

void sampler_schedule(sampler *s, cf_lsn lsn)
{
    s->due_at = lsn;
}

static bool write_reading(const sequence_reading *r, change_sink sink, void *context, cf_error *error)
{
    char value[24];

    snprintf(value, sizeof value, "%" PRId64, r->value);

    cf_trait traits[] = {{"value", value}, {"called", "t"}};
    const cf_object *object = cf_object_create(&(cf_object){.catalog = CATALOG_RELATION,
                                                            .oid = r->oid,
                                                            .kind = "sequence",
                                                            .schema = r->schema,
                                                            .name = r->name,
                                                            .traits = {traits, 1 + r->called}},
                                               error);
    bool done = object && sink(context, &(cf_change){.op = CF_SEQUENCE, .object = object}, error);

    cf_object_release(object);
    return done;
}

static bool write_news(const sampler *s, change_sink sink, void *context, cf_error *error)
{
    size_t count;
    const sequence_reading *readings = readings_of(s, &count);

    for (size_t i = 0; i < count; i++)
        if (readings[i].is_news && !write_reading(&readings[i], sink, context, error))
            return false;
    return true;
}

bool sampler_write_all(sampler *s, change_sink sink, void *context, cf_error *error)
{
    bool has_news;

    map_free(&s->written, NULL);
    return mark_news(s, &has_news, error) && write_news(s, sink, context, error) && remember(s, error);
}

typedef struct lone_sample {
    spool_writer *spool;
    cf_transaction transaction;
} lone_sample;

static bool put_in_sample(void *context, const cf_change *bare, cf_error *error)
{
    const lone_sample *sample = context;
    cf_change change = *bare;

    change.source = &spool_control(sample->spool)->source;
    change.transaction = &sample->transaction;
    return spool_write(sample->spool, &change, error);
}

static bool write_sample(sampler *s, cf_error *error)
{
    lone_sample sample = {.spool = s->spool};
    bool fits = spool_place_sample(s->spool, &sample.transaction) && sample.transaction.end_lsn <= s->due_at;

    s->due_at = 0;
    if (!fits)
        return true;
    if (!put_in_sample(&sample, &(cf_change){.op = CF_BEGIN}, error) || !write_news(s, put_in_sample, &sample, error))
        return false;

    /* What is only in memory is given up with a transaction that breaks off, and no stream repeats a sample. */
    return put_in_sample(&sample, &(cf_change){.op = CF_COMMIT}, error) && spool_flush(s->spool, error) &&
           remember(s, error);
}

static int compare_oids(const void *oid, const void *reading)
{
    uint32_t other = ((const sequence_reading *)reading)->oid;

    return (*(const uint32_t *)oid > other) - (*(const uint32_t *)oid < other);
}

bool sampler_meet_change(sampler *s, const cf_change *change, cf_error *error)
{
    if (change->op == CF_BEGIN)
        return change->transaction->end_lsn <= s->due_at || write_sample(s, error);
    if (change->op != CF_OBJECT || !object_is(change_object(change), "sequence"))
        return true;

    size_t count;
    sequence_reading *readings = readings_of(s, &count);
    sequence_reading *r = bsearch(&change_object(change)->oid, readings, count, sizeof *r, compare_oids);

    if (r && change->object) {
        r->schema = arena_string(&s->memory, change->object->schema);
        r->name = arena_string(&s->memory, change->object->name);
    } else if (r) {
        r->is_news = false;
    }
    return !s->memory.failed || fail_memory(error);
}

bool sampler_catch_up(sampler *s, cf_error *error)
{
    return !s->due_at || spool_reached(s->spool).received_lsn < s->due_at || write_sample(s, error);
}

bool sampler_run_schedule(sampler *s, spool_demand demand, bool *synced, cf_error *error)
{
    const control *spool = spool_control(s->spool);
    int64_t now = clock_milliseconds();
    bool seals = (s->seal_is_asked |= demand.seal) || spool_seal_is_due(s->spool);

    /* The writer seals a file that is full at once, so that seal's sample comes after it. */
    bool was_sealed = s->open_number > 0 && s->open_number <= spool->sealed_number;

    if (!sampler_catch_up(s, error))
        return false;
    if ((seals ? !s->seal_is_sampled : was_sealed) && !s->due_at) {
        s->seal_is_sampled = true;
        if (spool->source.format >= 2 && !(s->take(s->context, error) && sampler_catch_up(s, error)))
            return false;
    }
    s->seal_wanted_at = s->seal_wanted_at ? s->seal_wanted_at : now;
    demand.seal = seals && (!s->due_at || now - s->seal_wanted_at >= SEAL_PATIENCE_MILLISECONDS);
    if (demand.seal || !seals) {
        s->seal_is_asked = s->seal_is_sampled = false;
        s->seal_wanted_at = 0;
    }
    if (!spool_run_schedule(s->spool, demand, synced, error))
        return false;
    s->open_number = spool->sealed_number + 1;
    return true;
}

void sampler_free(sampler *s)
{
    buffer_free(&s->readings);
    buffer_free(&s->ancestors);
    map_free(&s->written, NULL);
    map_free(&s->warned, NULL);
    arena_free(&s->memory);
}
