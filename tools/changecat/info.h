/* The two files of the info command. */
#ifndef CHANGECAT_INFO_H
#define CHANGECAT_INFO_H

#include "inputs.h"

#include <stdio.h>

/* Ends a JSON object with the counts of each table. */
void print_json_counts(const cf_summary *summary, FILE *out);
bool list_transactions(inputs *in, bool json);

#endif
