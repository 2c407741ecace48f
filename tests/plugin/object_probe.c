/* Prints as JSON lines either the changes of a file, with their objects, or all objects of a database. */
#include "client/catalog.h"
#include "codec/value.h"
#include "schema/graph_queries.h"
#include "schema/objects.h"

#include <changefile/reader.h>

#include <stdio.h>

static void print_text(const char *label, const char *text)
{
    printf("%s\"", label);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        printf(*c < ' ' || *c > '~' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
    printf("\"");
}

static void print_traits(cf_traits traits)
{
    for (int i = 0; i < traits.count; i++) {
        print_text(",", traits.items[i].name);
        print_text(":", traits.items[i].value);
    }
}

static void print_object(const char *label, const cf_object *object)
{
    if (!object)
        return;
    printf("%s{\"key\":\"%u:%u\",\"table_oid\":%u", label, object->catalog, object->oid, object->table_oid);
    print_text(",\"kind\":", object->kind);
    print_text(",\"schema\":", object->schema);
    print_text(",\"name\":", object->name);
    print_text(",\"on\":", object->table);
    print_traits(object->traits);
    printf(",\"parts\":[");
    for (int i = 0; i < object->part_count; i++) {
        printf("%s{\"number\":%u", i ? "," : "", object->parts[i].number);
        print_text(",\"name\":", object->parts[i].name);
        print_traits(object->parts[i].traits);
        printf("}");
    }
    printf("],\"needs\":[");
    for (const cf_need *need = object->needs; need < object->needs + object->need_count; need++)
        printf("%s[\"%u:%u\",%d,%d]", need == object->needs ? "" : ",", need->catalog, need->oid, need->column,
               need->kind);
    printf("]}");
}

static bool print_changes(const char *path, cf_error *error)
{
    cf_reader *reader = cf_reader_create(NULL, error);
    const cf_change *change;
    cf_step step = CF_FAILED;

    if (reader)
        cf_reader_want_objects(reader);
    if (reader && cf_reader_add_path(reader, path, error)) {
        while ((step = cf_reader_next(reader, &change, error)) == CF_MORE) {
            printf("{\"op\":\"%s\",\"flags\":%u,\"table\":%u", cf_op_name(change->op), change->flags,
                   change->table ? change->table->oid : 0);
            print_object(",\"object\":", change->object);
            print_object(",\"previous\":", change->previous_object);
            printf("}\n");
        }
    }
    cf_reader_close(reader);
    return step == CF_DONE;
}

static bool print_database(const char *name, cf_error *error)
{
    session s = {0};
    object_describer describer = {.ask = session_ask_catalog, .context = &s};
    buffer keys = {0};
    buffer objects = {0};

    append_pinned_settings(&keys);

    bool done = session_adopt(&s, PQconnectdb(name), NULL, error) && session_run(&s, buffer_text(&keys), error) &&
                session_run(&s, "SET jit = off", error);
    buffer_reset(&keys);
    done = done && objects_list(&describer, &keys, error) && objects_describe(&describer, &keys, &objects, error);
    for (size_t i = 0; done && i < BUFFER_COUNT(&objects, cf_object *); i++) {
        print_object("", BUFFER_ITEMS(&objects, const cf_object *)[i]);
        printf("\n");
    }
    objects_release(&objects);
    buffer_free(&keys);
    objects_free(&describer);
    session_close(&s);
    return done;
}

int main(int count, char **arguments)
{
    cf_error error = {.message = "give \"changes PATH\", \"namesakes\" or \"database CONNECTION\""};

    if (count == 2 && strcmp(arguments[1], "namesakes") == 0)
        return puts(namesakes_query.sql) < 0;
    if (count == 3 && (strcmp(arguments[1], "changes") == 0 ? print_changes : print_database)(arguments[2], &error))
        return 0;
    fprintf(stderr, "%s\n", error.message);
    return 1;
}
