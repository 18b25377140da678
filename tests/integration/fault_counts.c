#include "tests/integration/fault_counts.h"

#include <stdio.h>

void fault_counts_add(FaultCounts *counts, const char *kind, const char *fault)
{
    size_t index = 0;
    while (index < counts->count && strcmp(counts->kinds[index].name, kind) != 0)
        index++;
    assert_true(index < MOST_FAULT_KINDS);
    if (index == counts->count)
        counts->kinds[counts->count++] = (FaultKind){.name = kind};
    FaultKind *found = &counts->kinds[index];
    found->played++;
    if (fault && found->faults++ == 0)
        found->first_fault = fault;
}

void fault_counts_assert_none(const FaultCounts *counts)
{
    long faults = 0;
    FOR_EACH (kind, counts->kinds, counts->count)
        if (kind->faults)
            printf("---- the first fault in %s: %s\n", kind->name, kind->first_fault);
    FOR_EACH (kind, counts->kinds, counts->count) {
        printf("%6ld of %6ld went wrong: %s\n", kind->faults, kind->played, kind->name);
        faults += kind->faults;
    }
    fflush(stdout);
    assert_true(counts->count > 0);
    assert_int_equal(faults, 0);
}
