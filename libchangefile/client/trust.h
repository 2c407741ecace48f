/* Checks that touching a table lends our rights to nobody. */
#ifndef CLIENT_TRUST_H
#define CLIENT_TRUST_H

#include "client/session.h"

#include <changefile/table.h>

/*
 * The server runs a table's checks, index expressions, defaults and triggers with the rights of
 * whoever touches the table. So we touch it only if that code is harmless, or all its authors have our rights already,
 * or the user trusts them.
 */

/* What is about to be done to the tables, which decides what the server evaluates. */
#define TRUST_TO_READ "read"
#define TRUST_TO_ALTER "alter"
#define TRUST_TO_WRITE "O"
#define TRUST_TO_WRITE_AS_REPLICA "R"

/* Finds the roles that a list of names stands for, as the text of an array. `names` may be NULL. */
bool trust_find_roles(session *s, const char *names, buffer *roles, cf_error *error);

/* What is about to be touched. Zeros are an empty one. */
typedef struct trust_subject {
    buffer tables; /* each the text of an array, without its closing brace until it is asked about */
    buffer columns;
    buffer types;
} trust_subject;

static inline bool trust_subject_is_whole(const trust_subject *subject)
{
    return !subject->tables.failed && !subject->columns.failed && !subject->types.failed;
}

/* The columns of `written`, unless that is NULL, get their values from us, and so need no default. */
void trust_add_table(trust_subject *subject, const char *schema, const char *name, const cf_table *written);
void trust_add_type(trust_subject *subject, const char *schema, const char *name);
/* The table that the definition of a foreign key refers to. */
void trust_add_referenced(trust_subject *subject, const char *definition);
void trust_subject_free(trust_subject *subject);

/* Gives a row for each piece of code, and each of its authors, that stands in the way. */
extern const named_query trust_query;
/* Gives a row unless all roles are trusted, which makes that costly query needless. It takes the trusted roles. */
extern const named_query suspects_query;

enum { TRUST_PARAMETER_COUNT = 5 };

/* The query's parameters, after which nothing more may be added. False if out of memory. */
bool trust_parameters(trust_subject *subject, const buffer *roles, const char *purpose, const char **parameters);
PGresult *trust_ask(session *s, trust_subject *subject, const buffer *roles, const char *purpose, cf_error *error);

/* Of a result with rows: the index of the first table that is affected, and the error. */
int trust_first_table(const PGresult *result);
bool trust_fail(session *s, const PGresult *result, cf_error *error);

/* SQL for the names in double quotes that a text has, each as an array of one. */
#define QUOTED_NAMES(text) "regexp_matches(" text ", '\"(?:[^\"]|\"\")*\"', 'g')"

/* For code that is not there yet. `authors` has their quoted names. One that is no role here is not trusted. */
bool trust_check_authors(session *s, const char *object, const char *authors, const buffer *roles, cf_error *error);

#endif
