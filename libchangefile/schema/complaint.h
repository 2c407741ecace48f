/* The errors for a plan that is not run, with the statements that would mend the target as their hint. */
#ifndef SCHEMA_COMPLAINT_H
#define SCHEMA_COMPLAINT_H

#include "schema/ddl.h"

/* Each returns false. `first` is the statement that the message is about. */
bool complain_of_difference(const ddl_plan *p, const ddl_statement *first, const char *encoding, cf_error *error);
bool complain_of_refusal(const ddl_plan *p, const ddl_statement *first, const char *encoding, cf_error *error);
bool complain_of_remainder(const ddl_statement *first, const char *encoding, cf_error *error);

/* Adds to the server's error. */
bool complain_of_failure(const ddl_plan *p, const ddl_statement *failed, const char *encoding, cf_error *error);
void hint_at_plan(const ddl_plan *p, const char *encoding, cf_error *error);

#endif
