/* Runs the unit tests and counts them. */
#include "check.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

cf_error error;

static test_case *tests;
static jmp_buf ending;
static uint64_t seed;
static uint64_t state;

void register_test(test_case *test)
{
    test->next = tests;
    tests = test;
}

void check_failed(const char *file, int line, const char *what, const char *more)
{
    printf("%s:%d: with SEED=%llu: %s\n    %s\n", file, line, (unsigned long long)seed, what, more);
    longjmp(ending, 1);
}

void check_text(const char *file, int line, const char *found, const char *expected)
{
    if (!found || strcmp(found, expected) != 0)
        check_failed(file, line, expected, found ? found : "NULL");
}

uint64_t random_bits(void)
{
    uint64_t mixed = state += 0x9E3779B97F4A7C15u;

    mixed = (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93u;
    mixed = (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93u;
    return mixed ^ mixed >> 32;
}

uint64_t random_below(uint64_t limit)
{
    return random_bits() % limit;
}

static bool passes(const test_case *test)
{
    state = seed;
    error.message[0] = '\0';
    if (setjmp(ending) != 0) {
        printf("FAILED %s\n", test->name);
        return false;
    }
    test->run();
    return true;
}

int main(void)
{
    const char *chosen = getenv("SEED");
    int passed = 0;
    int failed = 0;

    seed = chosen ? strtoull(chosen, NULL, 10) : 1;
    for (const test_case *test = tests; test; test = test->next)
        ++*(passes(test) ? &passed : &failed);
    printf("unit tests: %d good, %d bad\n", passed, failed);
    fflush(stdout);
    return failed > 0;
}
