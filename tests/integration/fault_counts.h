/* Counts what a generator played and found, by kind, so that one fault does not hide the others. */
#ifndef LOCKGATE_TESTS_FAULT_COUNTS_H
#define LOCKGATE_TESTS_FAULT_COUNTS_H

#include "tests/support/basics.h"

enum { MOST_FAULT_KINDS = 32 };

typedef struct {
    const char *name;
    long played;
    long faults;
    const char *first_fault;
} FaultKind;

/* All zeroes is empty. It keeps the strings that it is given. */
typedef struct {
    FaultKind kinds[MOST_FAULT_KINDS];
    size_t count;
} FaultCounts;

/* `fault` is NULL if all went well. */
void fault_counts_add(FaultCounts *counts, const char *kind, const char *fault);
/* Prints the counts, and the first fault of each kind. Fails the test if there is one. */
void fault_counts_assert_none(const FaultCounts *counts);

#endif
