/* Fills in what a statement does to each of its tables, now that its values are known. */
#ifndef LOCKGATE_ENGINE_BINDING_H
#define LOCKGATE_ENGINE_BINDING_H

#include "track/case.h"

void binding_fill(const Case *subject, TableUse *use);

#endif
