/* The parts that a report is made of, drawn for a terminal or as HTML. All text is given raw, and is escaped here. */
#ifndef LOCKGATE_REPORT_PAGE_H
#define LOCKGATE_REPORT_PAGE_H

#include "report/graph.h"

typedef struct {
    const char *label;
    uint64_t count;
    Harm harm; /* if the count is not 0 */
} Figure;

typedef enum { ITEM_TEXT, ITEM_SQL, ITEM_FIX } ItemKind;

typedef struct {
    void (*begin)(Buffer *out, const char *title, const char *subtitle);
    void (*figures)(Buffer *out, const Figure *figures, size_t count);
    void (*heading)(Buffer *out, const char *text);
    void (*paragraph)(Buffer *out, Harm harm, const char *text);
    void (*begin_card)(Buffer *out, Harm harm, const char *title, const char *verdict);
    void (*item)(Buffer *out, ItemKind kind, const char *label, const char *text);
    void (*end_card)(Buffer *out);
    /* Row by row, headings first. The first and last columns hold words, and the others numbers. */
    void (*table)(Buffer *out, const char *const *cells, size_t columns, size_t rows);
    /* These may be NULL. */
    void (*timeline)(Buffer *out, const Timeline *timeline);
    void (*graph)(Buffer *out, const Summary *summary, const OrderGraph *graph);
    void (*end)(Buffer *out);
} Page;

#endif
