/* A report as plain text, for a terminal. */
#ifndef LOCKGATE_REPORT_PAGE_TEXT_H
#define LOCKGATE_REPORT_PAGE_TEXT_H

#include "report/page.h"

extern const Page text_page;

#endif
