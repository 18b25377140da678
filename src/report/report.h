/* `audit report` for people: a summary in words, worst first. */
#ifndef LOCKGATE_REPORT_REPORT_H
#define LOCKGATE_REPORT_REPORT_H

#include "report/contents.h"
#include "report/page.h"

void report_write(const ReportContents *contents, const Page *page, Buffer *out);

#endif
