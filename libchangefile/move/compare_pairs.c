/* Pairs each table by its name, a partition by that of its highest ancestor that the target has. */
#include "move/compare_pairs.h"

#include <stdlib.h>

typedef struct pairing {
    compare_side *sides;
    mapping *maps;
    bool reports_absence;
    differences *found;
    buffer *pairs;
    map places; /* the target's OID to a place */
} pairing;

typedef struct place {
    size_t pair;
    bool is_mapped;
} place;

static void add(pairing *p, const char *name, bool is_note, const char *words)
{
    differences_add(p->found, (cf_difference){differences_format(p->found, "table %s: %s", name, words), CF_ASPECT_ROWS,
                                              CF_MISSING, is_note, .name = name});
}

static table_place name_at(const cf_table *table, int level)
{
    return level < 0 ? (table_place){table->schema, table->name}
                     : (table_place){table->ancestors[level].schema, table->ancestors[level].name};
}

static side_table *find_counterpart(pairing *p, const cf_table *table, int *level)
{
    bool shared;
    bool is_renamed = strcmp(mapping_place(p->maps, table, -1, &shared).name, table->name) != 0 && !shared;

    for (*level = is_renamed ? -1 : table->ancestor_count - 1; *level >= -1; --*level) {
        table_place there = mapping_place(p->maps, table, *level, &shared);
        side_table *found = side_find_table(&p->sides[TARGET], there.schema, there.name);

        if (found)
            return found;
    }
    return NULL;
}

static void join(table_pair *pair, int side, side_table *member)
{
    member->is_used = !member->table->partition_strategy;
    buffer_append(&pair->members[side], &member, member->is_used ? sizeof(side_table *) : 0);
}

static bool place_source(pairing *p, side_table *own, cf_error *error)
{
    int level;
    side_table *other = own->is_unlogged ? NULL : find_counterpart(p, own->table, &level);

    if (!other) {
        if (own->is_unlogged || p->reports_absence)
            add(p, own->table->label, own->is_unlogged,
                own->is_unlogged ? "it is unlogged, so its rows are not compared" : "missing on the target");
        return true;
    }

    place *at = map_get(&p->places, other->table->oid);

    if (!at) {
        table_place named = name_at(own->table, level);
        table_pair pair = {.name = differences_name(p->found, named.schema, "", named.name)};

        if (!(at = map_ensure(&p->places, other->table->oid, sizeof *at, error)))
            return false;
        *at = (place){BUFFER_COUNT(p->pairs, table_pair),
                      strcmp(named.schema, other->table->schema) != 0 || strcmp(named.name, other->table->name) != 0};
        BUFFER_PUSH(p->pairs, pair);
    }
    if (!buffer_check(p->pairs, error))
        return false;
    join(&BUFFER_ITEMS(p->pairs, table_pair)[at->pair], SOURCE, own);
    return true;
}

static void place_target(pairing *p, side_table *own)
{
    const place *at = map_get(&p->places, own->table->oid);
    const side_table *namesake = side_find_table(&p->sides[SOURCE], own->table->schema, own->table->name);
    bool is_wanted = at || (namesake ? namesake->is_used : own->is_selected);

    for (int i = 0; !at && i < own->table->ancestor_count; i++)
        at = map_get(&p->places, own->table->ancestors[i].oid);
    if (at && (is_wanted || at->is_mapped))
        join(&BUFFER_ITEMS(p->pairs, table_pair)[at->pair], TARGET, own);
}

static bool is_same_type(const cf_type_name *a, const cf_type_name *b)
{
    return a->array == b->array && a->modifier == b->modifier && strcmp(a->name, b->name) == 0 &&
           strcmp(a->schema, b->schema) == 0;
}

static bool is_in_all(const table_pair *pair, int side, int index, paired_column *c)
{
    for (size_t i = 0; i < MEMBER_COUNT(pair, side); i++) {
        const cf_table *table = MEMBERS_OF(pair, side)[i]->table;
        int at = index < table->column_count && strcmp(table->columns[index].name, c->column->name) == 0
                     ? index
                     : cf_table_find_column(table, c->column->name);

        if (at < 0)
            return false;
        c->has_one_type &= is_same_type(&table->columns[at].base_type, &c->column->base_type);
    }
    return true;
}

static bool pair_columns(pairing *p, table_pair *pair, cf_error *error)
{
    const cf_table *first = MEMBER_COUNT(pair, SOURCE) ? MEMBERS_OF(pair, SOURCE)[0]->table : &(cf_table){0};
    bool has_primary_key = false;

    for (int i = 0; i < first->column_count; i++)
        has_primary_key |= first->columns[i].primary_key_position > 0;
    for (int i = 0; i < first->column_count; i++) {
        const cf_column *column = &first->columns[i];
        paired_column c = {column, true,
                           has_primary_key ? column->primary_key_position > 0 : column->in_replica_identity};

        if (!is_in_all(pair, SOURCE, i, &c))
            continue;
        if (is_in_all(pair, TARGET, i, &c)) {
            BUFFER_PUSH(&pair->columns, c);
            pair->has_key |= c.is_key;
        } else if (p->reports_absence) {
            add(p, pair->name, false,
                differences_format(p->found, "column %s: missing on the target",
                                   differences_name(p->found, "", "", column->name)));
        }
    }
    return buffer_check(&pair->columns, error) && buffer_check(&pair->members[SOURCE], error) &&
           buffer_check(&pair->members[TARGET], error);
}

bool pair_tables(compare_side *sides, mapping *maps, unsigned aspects, differences *found, buffer *pairs,
                 cf_error *error)
{
    pairing p = {sides, maps, !(aspects & CF_ASPECT_SCHEMA), found, pairs, {0}};
    bool done = true;

    for (size_t i = 0; done && i < TABLE_COUNT(&sides[SOURCE]); i++)
        done = !TABLES_OF(&sides[SOURCE])[i].is_selected || place_source(&p, &TABLES_OF(&sides[SOURCE])[i], error);
    for (size_t i = 0; done && i < TABLE_COUNT(&sides[TARGET]); i++)
        place_target(&p, &TABLES_OF(&sides[TARGET])[i]);
    for (size_t i = 0; done && i < BUFFER_COUNT(pairs, table_pair); i++)
        done = pair_columns(&p, &BUFFER_ITEMS(pairs, table_pair)[i], error);
    map_free(&p.places, free);
    return done;
}

void pairs_free(buffer *pairs)
{
    for (size_t i = 0; i < BUFFER_COUNT(pairs, table_pair); i++) {
        table_pair *pair = &BUFFER_ITEMS(pairs, table_pair)[i];

        buffer_free(&pair->members[SOURCE]);
        buffer_free(&pair->members[TARGET]);
        buffer_free(&pair->columns);
    }
    buffer_free(pairs);
}
