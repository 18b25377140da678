/* Records as `audit show` prints them: one line each. */
#ifndef LOCKGATE_REPORT_SHOW_H
#define LOCKGATE_REPORT_SHOW_H

#include "report/record.h"

typedef enum { SHOW_TEXT, SHOW_JSON, SHOW_CSV } ShowFormat;

void show_header(ShowFormat format, Buffer *out);
/* `line` is what the record was read from. */
void show_record(ShowFormat format, const Record *record, Text line, Buffer *out);

#endif
