/* The two files of the info command. */
#ifndef CHANGECAT_INFO_H
#define CHANGECAT_INFO_H

#include "inputs.h"

/* Leaves out a 0. */
void add_count(cf_json *json, const char *key, uint64_t count);
void add_table_counts(cf_json *json, const cf_summary *summary);
bool list_transactions(inputs *in, bool json);

#endif
