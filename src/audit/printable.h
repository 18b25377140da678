/* The old names of what is now in src/base. Include those headers instead. */
#ifndef LOCKGATE_AUDIT_PRINTABLE_H
#define LOCKGATE_AUDIT_PRINTABLE_H

#include "base/printable.h"
#include "base/utf8.h"

#define printable_cut utf8_cut

#endif
