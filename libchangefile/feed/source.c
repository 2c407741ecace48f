/* What a stream of one table and an export of all have in common. */
#include "feed/source.h"

#include "codec/change.h"
#include "codec/table.h"

#include <xxhash.h>

cf_selector *input_selector(const cf_arrow_input *input, bool (*takes)(cf_rule), cf_error *error)
{
    cf_selector *selector = cf_selector_create(error);

    for (size_t i = 0; selector && i < input->rule_count; i++) {
        const cf_rule_text *r = &input->rules[i];

        if ((!takes || takes(r->rule)) && !cf_selector_add(selector, r->rule, r->text, error)) {
            cf_selector_free(selector);
            return NULL;
        }
    }
    return selector;
}

cf_reader *input_reader(const cf_arrow_input *input, cf_selector *selector, bool follows, cf_error *error)
{
    cf_reader *reader = cf_reader_create(selector, error);
    bool done = reader && (input->path_count > 0 || fail(error, CF_ERROR_USAGE, "no input is named"));

    if (done && follows)
        cf_reader_follow(reader);
    for (size_t i = 0; done && i < input->path_count; i++)
        done = cf_reader_add_path(reader, input->paths[i], error);
    if (done)
        return reader;
    cf_reader_close(reader);
    return NULL;
}

cf_step input_next(cf_reader *reader, const cf_change **change, cf_error *error)
{
    cf_step step = cf_reader_next(reader, change, error);

    if (step != CF_MORE || (*change)->op != CF_GAP || transaction_is_reseed((*change)->transaction))
        return step;
    fail_gap(*change, error);
    return CF_FAILED;
}

uint64_t table_version(uint32_t epoch, const cf_table *table)
{
    span definition = table_definition(table);

    return XXH3_64bits_withSeed(definition.data, definition.size, (uint64_t)epoch << 32 | table->oid);
}
