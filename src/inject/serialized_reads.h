/* The reading half of `serialize_by` (serialize.h): which reads are checks, and the digest of each one's answer. */
#ifndef LOCKGATE_INJECT_SERIALIZED_READS_H
#define LOCKGATE_INJECT_SERIALIZED_READS_H

#include "inject/prelude.h"
#include "turns/open_checks.h"

/* Of the checks that one connection keeps. */
enum { MOST_OWN_BYTES = 2 << 20 };

void serialized_reads_add_digest(Case *subject);
/* The read has succeeded. */
void serialized_reads_remember(Engine *engine, Execution *execution, int64_t rows);
/* Copies a check of a tagged request to where its other connections find it. */
void serialized_reads_share(const Engine *engine, const OpenCheck *check);
RequestChecks *serialized_reads_of_request(const Engine *engine, uint64_t request);

/* Fills in up to MOST_CHECK_VALUES ids of the values that the statement names. Gives how many; 0 if they are not known.
 */
size_t serialized_values(const Case *subject, const Target *target, uint64_t *ids);
/* For OpenCheck. */
uint64_t serialized_names(const Engine *engine);
uint64_t serialized_styles(const Engine *engine);
/* Gives the writer these parameters, under the numbers that they have. */
void serialized_take_parameters(PreludeWriter *writer, const Value *parameters, size_t count);

#endif
