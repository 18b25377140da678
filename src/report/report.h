/* `audit report`: a summary, worst first. */
#ifndef LOCKGATE_REPORT_REPORT_H
#define LOCKGATE_REPORT_REPORT_H

#include "report/page.h"

/* Each list has at most `top` entries. */
void report_write(const Summary *summary, const Page *page, size_t top, Buffer *out);

#endif
