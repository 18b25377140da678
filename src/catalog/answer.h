/* One row of the lookup query as JSON, and the names in it. */
#ifndef LOCKGATE_CATALOG_ANSWER_H
#define LOCKGATE_CATALOG_ANSWER_H

#include "base/arena.h"

#include <jansson.h>
#include <stdint.h>

/* Names are made in `arena`. The encodings are named as PostgreSQL names them. */
typedef struct {
    Arena *arena;
    const char *server;
    const char *client;
} Spelling;

/* The caller owns the result; NULL if the field is not the hex of JSON. */
json_t *answer_parse(Text field);

/* These take anything, also NULL, and give 0 or "" for what is not of their kind. */
uint32_t answer_oid(const json_t *value);
int answer_integer(const json_t *value);
char answer_letter(const json_t *value);
/* A string in the server's encoding. */
const char *answer_bytes(const Spelling *spelling, const json_t *value);

/* From the server's encoding to UTF-8. What cannot be converted is taken for Latin-1. */
const char *answer_label(const Spelling *spelling, const char *bytes);
/* From the server's encoding to the client's; NULL if that lacks one of the characters. */
const char *answer_name(const Spelling *spelling, const char *bytes);

#endif
