/* What the source has dropped too is not made again. What we could not make again is left for the server to refuse. */
#include "schema/blockers.h"

#include "schema/numbering.h"

typedef struct search {
    schema_diff *diff;
    map claims;    /* the target's key to the entry that it stands for */
    map dropped;   /* names to the entries of what the source has dropped, and we do not follow */
    buffer pieces; /* of altered_piece: those whose dependents are to be looked at */
    bool added;
} search;

static void add_piece(search *x, object_diff *of)
{
    altered_piece whole = {of, 0, IS_DROPPED};

    BUFFER_PUSH(&x->pieces, whole);
    x->added = true;
}

/* One that only has the name is the target's own. Views print otherwise in each version. */
static const object_diff *dropped_namesake(const search *x, const cf_object *dependent)
{
    const object_diff *d = names_get(&x->dropped, dependent);

    return d && same_text(d->previous->kind, dependent->kind) && d->previous->part_count == dependent->part_count &&
                   has_parts_of(dependent, d->previous)
               ? d
               : NULL;
}

static void judge(search *x, const altered_piece *piece, const cf_object *dependent)
{
    object_diff *claimant = map_get(&x->claims, KEY_OF(dependent));
    const object_diff *namesake = dropped_namesake(x, dependent);
    const object_kind *kind = kind_of(dependent);
    bool is_gone = namesake && !namesake->has_successor;
    bool is_back = piece->of->remade || piece->how != IS_DROPPED || diff_has(piece->of, KIND_ON_TABLE) ||
                   (claimant && claimant->after && !claimant->described);
    bool blocks = kind && ((kind->flags & KIND_BLOCKS) || (piece->of->remade && (kind->flags & KIND_ON_TABLE)));

    /* Old rows need not meet it, and they all come again. */
    if (piece->how == IS_RELOADED) {
        blocks = kind == &object_kinds[KIND_CHECK] && object_trait(dependent, "not_valid") &&
                 !object_trait(dependent, "inherited");
        is_gone = false;
    }
    if (piece->how == IS_DROPPED && namesake && (!kind || !is_back) && !piece->of->cascades)
        x->added = piece->of->cascades = true;
    if (!kind || kind == &object_kinds[KIND_TABLE] || object_trait(dependent, "cloned"))
        return;
    if (claimant && claimant->followed && (claimant->after || claimant->previous)) {
        if (claimant->after && !claimant->remade && blocks && is_back) {
            claimant->remade = claimant->wanted = true;
            add_piece(x, claimant);
        }
        return;
    }
    if (!is_back || !(blocks || (is_gone && (kind->flags & KIND_ON_TABLE))))
        return;

    object_diff *d = diff_add(x->diff, KEY_OF(dependent) | TARGETS_OWN, dependent);

    if (d && !d->previous) {
        d->found = d->previous = diff_own(x->diff, cf_object_retain(dependent));
        d->source_after = d->after = is_gone ? NULL : dependent;
        d->remade = d->wanted = !is_gone;
        d->followed = d->found != NULL;
        add_piece(x, d);
    }
}

static bool judge_dependents(search *x, object_describer *describer, size_t first, cf_error *error)
{
    buffer columns = {0};
    buffer links = {0};
    buffer keys = {0};
    buffer objects = {0};
    map by_key = {0};

    for (size_t i = first; i < BUFFER_COUNT(&x->pieces, altered_piece); i++) {
        const altered_piece *piece = &BUFFER_ITEMS(&x->pieces, altered_piece)[i];
        object_column column = {piece->of->found ? KEY_OF(piece->of->found) : 0, piece->column};

        BUFFER_PUSH(&columns, column);
    }

    bool done = buffer_check(&x->pieces, error) && objects_depending(describer, &columns, &links, error);

    for (size_t i = 0; i < BUFFER_COUNT(&links, object_dependent); i++)
        BUFFER_PUSH(&keys, BUFFER_ITEMS(&links, object_dependent)[i].key);
    done = done && objects_describe(describer, &keys, &objects, error);
    for (size_t i = 0; done && i < BUFFER_COUNT(&objects, cf_object *); i++)
        done = map_put(&by_key, KEY_OF(BUFFER_ITEMS(&objects, cf_object *)[i]), BUFFER_ITEMS(&objects, cf_object *)[i],
                       error);
    for (size_t i = 0; done && i < BUFFER_COUNT(&links, object_dependent); i++) {
        object_dependent link = BUFFER_ITEMS(&links, object_dependent)[i];
        altered_piece piece = BUFFER_ITEMS(&x->pieces, altered_piece)[first + link.on];
        const cf_object *dependent = map_get(&by_key, link.key);

        if (dependent)
            judge(x, &piece, dependent);
    }
    buffer_free(&columns);
    buffer_free(&links);
    buffer_free(&keys);
    objects_release(&objects);
    map_free(&by_key, NULL);
    return done;
}

bool blockers_add(object_describer *describer, const ddl_plan *p, bool *added, cf_error *error)
{
    search x = {.diff = p->diff};
    bool done = true;

    buffer_append(&x.pieces, p->altered.data, p->altered.size);
    EACH_DIFF (d, &p->diff->all) {
        if (done && d->found && x.pieces.size > 0)
            done = map_put(&x.claims, KEY_OF(d->found), d, error);
        if (!d->followed && !d->after && d->previous)
            names_put(p->diff, &x.dropped, d->previous, d);
    }
    for (size_t first = 0, end; done && first < (end = BUFFER_COUNT(&x.pieces, altered_piece)); first = end)
        done = judge_dependents(&x, describer, first, error);
    done = done && buffer_check(&x.pieces, error);
    *added = x.added;
    map_free(&x.claims, NULL);
    map_free(&x.dropped, NULL);
    buffer_free(&x.pieces);
    return done && diff_check(p->diff, error);
}
