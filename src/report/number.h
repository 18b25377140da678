/* Counts as a report prints them. */
#ifndef LOCKGATE_REPORT_NUMBER_H
#define LOCKGATE_REPORT_NUMBER_H

#include <stdint.h>

typedef struct {
    char text[32];
} NumberText;

/* 1,234,567 */
NumberText number_text(uint64_t number);

#endif
