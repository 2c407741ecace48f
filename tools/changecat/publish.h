/* The two programs differ only in this function. */
#ifndef CHANGECAT_PUBLISH_H
#define CHANGECAT_PUBLISH_H

#include "options.h"

int run_publish(const arguments *args);

#endif
