/* `audit report` for people: a summary in words, worst first. */
#ifndef LOCKGATE_REPORT_REPORT_H
#define LOCKGATE_REPORT_REPORT_H

#include "report/contents.h"
#include "report/page.h"

void report_write(const ReportContents *contents, const Page *page, Buffer *out);

/* All is borrowed. */
typedef struct {
    const CodePath *const *paths;
    const OrderCycle *const *cycles;
    size_t path_count, cycle_count;
} ReportCards;

/* Only these, as a report words them. */
void report_write_cards(const ReportCards *cards, const Page *page, Buffer *out);

#endif
