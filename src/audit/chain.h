/* The hash chain, and the frame that it puts around each record:
 *
 *     {"v":1,"seq":N,BODY[,"key_id":"ID"][,"prev":"64 hex"],"hash":"64 hex"}
 *     `------------------- signed, after the previous hash ---'
 *
 * A process names its key ("none" for plain SHA-256) in its first record, in the first of each new file, and after
 * another process has written. Only the record that opens a file has `prev`: so a file can be checked alone, and cannot
 * lose its beginning unnoticed. */
#ifndef LOCKGATE_AUDIT_CHAIN_H
#define LOCKGATE_AUDIT_CHAIN_H

#include "audit/log.h"

enum { AUDIT_FORMAT_VERSION = 1, AUDIT_LINE_LIMIT = 1 << 20 };

#define AUDIT_NO_KEY "none"

/* The last record of a chain. */
typedef struct {
    uint64_t seq;
    char hash[AUDIT_HASH_LENGTH + 1];
} ChainHead;

/* Where a chain stands before its first record. */
ChainHead chain_origin(void);

/* Computes links, for one thread. */
typedef struct Signer Signer;

/* A NULL path gives plain SHA-256. NULL, with a line in `error`, if the key cannot be used. */
MUST_CHECK Signer *signer_new(const char *key_path, Buffer *error);
void signer_free(Signer *signer);
/* AUDIT_NO_KEY if it has none. */
const char *signer_key_id(const Signer *signer);

typedef enum { SEAL_PLAIN, SEAL_NAMES_KEY, SEAL_OPENS_FILE } Seal;

/* Appends the line for the members in `body`, and moves the head on. */
void chain_seal(Signer *signer, ChainHead *head, Text body, Seal seal, Buffer *out);

/* All of it points into the line. `key_id` and `prev` may be empty. */
typedef struct {
    uint64_t version, seq;
    Text signed_part, key_id, prev, hash;
} RecordFrame;

/* Whether a line, without its line end, is framed as a record. */
MUST_CHECK bool frame_parse(Text line, RecordFrame *frame);
/* Finds the last record among some lines, and cuts `lines` off before it. False if there is none. */
MUST_CHECK bool frame_take_last(Text *lines, RecordFrame *frame);
/* Whether these bytes could be the start of a record. */
bool frame_could_begin(Text text);
ChainHead frame_head(const RecordFrame *frame);
/* Whether its hash is the one that follows from `previous`, which has AUDIT_HASH_LENGTH digits. */
bool frame_follows(Signer *signer, const RecordFrame *frame, const char *previous);

#endif
