/* A report as one HTML file with no script, which loads nothing: its policy says so to the browser too. */
#ifndef LOCKGATE_REPORT_PAGE_HTML_H
#define LOCKGATE_REPORT_PAGE_HTML_H

#include "report/page.h"

extern const Page html_page;

#endif
