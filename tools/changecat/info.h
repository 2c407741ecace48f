/* The two files of the info command. */
#ifndef CHANGECAT_INFO_H
#define CHANGECAT_INFO_H

#include "inputs.h"

void add_table_counts(cf_json *json, const cf_summary *summary);
bool list_transactions(inputs *in, bool json);

#endif
