/* What outlasts a pass, and the step from one to the next. */
#include "apply/patch.h"

#include "apply/conflict.h"

enum { SORT_MEMORY = 32 * 1024 * 1024 };

bool patch_change_is_ddl(const cf_change *change)
{
    if (change->op == CF_SCHEMA || change->op == CF_OBJECT)
        return change->flags || change->previous;
    return change->op == CF_TRUNCATE || change->op == CF_REPLACE || change->op == CF_DROP;
}

void patch_init(patch *p)
{
    sort_space_init(&p->space, SORT_MEMORY);
    p->violations.space = &p->space;
}

void patch_free(patch *p)
{
    sorter_clear(&p->violations);
    sort_space_free(&p->space);
    buffer_free(&p->verdicts);
}

void patch_begin_pass(patch *p, target *on, row_writer *rows)
{
    p->journal = (journal){.target = on, .rows = rows, .traces = p->has_left_out};
    p->waiting = (waiting){0};
    p->marks = (map){0};
    p->moves = (partition_moves){0};
    waiting_init(&p->waiting, &p->space);
}

void patch_end_pass(patch *p)
{
    journal_free(&p->journal);
    waiting_free(&p->waiting);
    map_free(&p->marks, NULL);
    moves_free(&p->moves);
}

static bool judge(patch *p, const violation *v, const cf_change *change, const cf_apply_options *options,
                  cf_error *error)
{
    cf_apply_result counts = {0};

    if (conflict_resolve(options, &counts, v->kind, change, v->particulars, NULL, error) == CF_STOP)
        return false;
    if (change->op == CF_REPLACE)
        return with_detail(error, "A change that replaces all rows cannot be left out.");
    p->has_left_out = true;
    p->would_stop |= counts.would_stop;
    return verdict_set(&p->verdicts, v->ordinal, (verdict){v->kind, 1 + CF_SKIP, true}, error);
}

bool patch_judge_violations(patch *p, cf_reader *reader, const cf_apply_options *options, cf_error *error)
{
    const cf_change *change = NULL;
    uint32_t ordinal = 0;
    violation v;
    cf_step step;

    while ((step = violations_next(&p->violations, &v, error)) == CF_MORE) {
        for (; step == CF_MORE && ordinal < v.ordinal; ordinal++)
            step = cf_reader_next(reader, &change, error);
        if (step == CF_DONE || (step == CF_MORE && !change))
            return fail_damaged(error, "the copy of the patch has lost its end");
        if (step != CF_MORE || !judge(p, &v, change, options, error))
            return false;
    }
    sorter_clear(&p->violations);
    return step == CF_DONE;
}
