/* One column of one row, as a connection last saw it. */
#ifndef LOCKGATE_STATE_SIGHTING_H
#define LOCKGATE_STATE_SIGHTING_H

#include "wire/value.h"

enum { SIGHTING_BYTES = 32 };

typedef enum {
    SEEN_NO_VALUE, /* the column was used, or changed by this connection, but its value was not on the wire */
    SEEN_NULL,
    SEEN_TEXT,
    SEEN_BINARY,
    SEEN_WRITTEN, /* the text that this connection stored, before the column rounded it */
} SeenForm;

/* How a value relates to the one that the connection had been shown before. */
typedef enum {
    NOVELTY_FIRST,
    NOVELTY_SAME,
    NOVELTY_CHANGED,
    NOVELTY_MISSED, /* changed, but its statement failed: the application still has the old one */
} Novelty;

typedef struct {
    uint64_t column;
    uint64_t serial; /* 0: nothing is known */
    uint64_t time;
    uint64_t shape;     /* of the statement */
    uint64_t locked_at; /* since when no other transaction can have changed it unnoticed; 0: never */
    uint8_t form;       /* a SeenForm */
    uint8_t length;
    bool is_digest;    /* the value was long, and `bytes` is what sighting_digest() gives */
    bool is_own;       /* it shows a write of this connection's */
    bool follows_read; /* an own write that rested on a read */
    bool is_refuted;   /* a write that rested on it was refused */
    bool is_partial;   /* it is of some of the rows that a condition matches */
    uint8_t novelty;   /* a Novelty */
    char bytes[SIGHTING_BYTES];
} Sighting;

/* Sets the form and bytes from a result field. */
void sighting_set_value(Sighting *sighting, Value field);
/* SHA-256 of the text, or of the binary form behind its length word. */
void sighting_digest(const Sighting *sighting, unsigned char digest[SIGHTING_BYTES]);

#endif
