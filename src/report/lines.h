/* The lines of several logs, oldest file first. Regular files may be compressed with gzip; "-" is standard input. */
#ifndef LOCKGATE_REPORT_LINES_H
#define LOCKGATE_REPORT_LINES_H

#include "base/buffer.h"

#include <stdint.h>

typedef struct LogLines LogLines;

typedef struct {
    Text text; /* without its line end; valid until the next call */
    const char *file;
    uint64_t number;
    const char *fault; /* why there is no text: the line is too long, or the file cannot be read from here on */
    bool is_torn;      /* the file ends in the middle of this record */
} LogLine;

/* Borrows the names. NULL, with a line in `error`, if one cannot be read. */
MUST_CHECK LogLines *lines_open(char *const *names, size_t count, Buffer *error);
void lines_close(LogLines *lines);
/* From now on the newest file has no end: it is watched for more, through rotations. */
void lines_follow(LogLines *lines);
/* `before_waiting` runs before each read that may have to wait. */
void lines_on_idle(LogLines *lines, void (*before_waiting)(void));
/* False at the end. */
MUST_CHECK bool lines_next(LogLines *lines, LogLine *line);
/* How much has been read, from 0 to 100; negative if the size is not known. */
int lines_percent(const LogLines *lines);

#endif
