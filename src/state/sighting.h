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
    uint32_t version;   /* the row's xmin, where lockgate read the value itself, just ahead of the client; else 0 */
    uint8_t form;       /* a SeenForm */
    uint8_t length;
    bool is_digest;     /* the value was long, and `bytes` is what sighting_digest() gives */
    bool is_own;        /* it shows a write of this connection's */
    bool is_selected;   /* by a SELECT, and not by RETURNING or as the value written */
    bool is_superseded; /* the connection has written the row since, so the next read replaces it as the basis */
    bool is_disputed;   /* a later read showed another value, and this one stayed the basis */
    uint8_t cover;      /* a Cover: how it is protected */
    uint8_t novelty;    /* a Novelty */
    char bytes[SIGHTING_BYTES];
} Sighting;

static inline bool sighting_has_value(const Sighting *sighting)
{
    return sighting->form != SEEN_NO_VALUE;
}

static inline bool sighting_has_same_value(const Sighting *left, const Sighting *right)
{
    return left->form == right->form && left->length == right->length &&
           !memcmp(left->bytes, right->bytes, left->length);
}

/* Sets the form and bytes from a result field. */
void sighting_set_value(Sighting *sighting, Value field);
/* SHA-256 of the text, or of the binary form behind its length word. */
void sighting_digest(const Sighting *sighting, unsigned char digest[SIGHTING_BYTES]);

#endif
