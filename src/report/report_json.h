/* `audit report --json`, for programs: one object on one line, with whole statements. docs/audit.md lists its members.
 */
#ifndef LOCKGATE_REPORT_REPORT_JSON_H
#define LOCKGATE_REPORT_REPORT_JSON_H

#include "report/contents.h"

void report_write_json(const ReportContents *contents, Buffer *out);

#endif
