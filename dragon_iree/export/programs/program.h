/* What main.c and generate.c share. */
#ifndef PROGRAM_H
#define PROGRAM_H

#include <stdbool.h>
#include <stdio.h>
#include <time.h>

#include "bdh.h"

typedef struct {
    const char *folder, *prompt, *ids, **stops;
    size_t stop_count, max_tokens, top_k, piece;
    double temperature, top_p, min_p;
    uint64_t seed;
    uint32_t threads;
    bool window, self_test;
} options;

/* Prints one line, and exits. The next three do that where they fail. */
__attribute__((noreturn, format(printf, 1, 2))) void fail(const char *format, ...);
void check(bdh_status status, const char *what);
bdh_output allocate(size_t bytes);
bdh_output read_all(FILE *file, const char *name);

void generate(const bdh_module *module, const options *given);

static inline double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#endif
