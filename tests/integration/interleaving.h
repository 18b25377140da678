/* Reads the files of tests/cases, whose README.md gives their format. What it returns lives until the program ends. */
#ifndef LOCKGATE_TESTS_INTERLEAVING_H
#define LOCKGATE_TESTS_INTERLEAVING_H

#include "tests/support/basics.h"

/* A line that is played: "who: text". */
typedef struct {
    int line_number;
    const char *who, *text;
} InterleavingStep;

typedef struct {
    const char *name;
    const char *path;
    const char *schema; /* the schema.sql beside the file */
    const char *setup;
    const char *rules;
    const char *modes; /* "" for all */
    int oldest_server; /* a major version */
    const InterleavingStep *steps;
    size_t step_count;
} Interleaving;

/* Appends an Interleaving for each case of a file in a folder of tests/. */
void interleaving_read_file(const char *path, Buffer *cases);
bool interleaving_has_mode(const Interleaving *interleaving, const char *mode);

#endif
