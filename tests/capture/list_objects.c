/* Prints a line for each object and sequence value in an input. Arguments: PATH [start|end|table|op|follow TEXT]... */
#include <changefile.h>

#include <stdio.h>
#include <string.h>

static void print_change(const cf_change *change)
{
    const cf_object *object = change->object ? change->object : change->previous_object;
    const char *called = cf_trait_value(object->traits, "called");

    printf("%s\t%s\t%s.%s\t", cf_lsn_label(change->transaction->end_lsn).text,
           change->op == CF_SEQUENCE ? "value" : object->kind, object->schema, object->name);
    if (change->op == CF_SEQUENCE)
        printf("%s%s", cf_trait_value(object->traits, "value"), called ? "" : " next");
    for (int i = 0; i < object->part_count; i++)
        printf("%s%s", i ? " " : "", object->parts[i].name);
    printf("\n");
    fflush(stdout);
}

static bool add_rule(cf_selector *selector, const char *name, const char *text, cf_error *error)
{
    static const char *const names[] = {[CF_TABLES] = "table", [CF_OPS] = "op", [CF_START] = "start", [CF_END] = "end"};

    for (size_t rule = 0; rule < sizeof names / sizeof *names; rule++)
        if (names[rule] && strcmp(names[rule], name) == 0)
            return cf_selector_add(selector, (cf_rule)rule, text, error);
    return true;
}

int main(int argc, char **argv)
{
    cf_error error;
    cf_selector *selector = cf_selector_create(&error);
    bool follows = false;
    bool done = selector != NULL;

    for (int i = 2; done && i + 1 < argc; i += 2) {
        follows |= strcmp(argv[i], "follow") == 0;
        done = add_rule(selector, argv[i], argv[i + 1], &error);
    }

    cf_reader *reader = done ? cf_reader_create(selector, &error) : NULL;
    const cf_change *change;

    if (reader)
        cf_reader_want_objects(reader);
    if (reader && follows)
        cf_reader_follow(reader);

    cf_step step = reader && cf_reader_add_path(reader, argv[1], &error) ? CF_MORE : CF_FAILED;

    while (step == CF_MORE) {
        step = cf_reader_next(reader, &change, &error);
        if (step == CF_MORE && (change->op == CF_OBJECT || change->op == CF_SEQUENCE))
            print_change(change);
        if (step == CF_DONE && follows)
            step = cf_reader_wait(reader, &error);
    }
    if (step == CF_FAILED)
        fprintf(stderr, "%s\n", error.message);
    cf_reader_close(reader);
    cf_selector_free(selector);
    return step == CF_FAILED;
}
