/* For tests of the audit log: writing one in this process, and reading it with Jansson and with the commands. */
#ifndef LOCKGATE_TESTS_AUDIT_KIT_H
#define LOCKGATE_TESTS_AUDIT_KIT_H

#include "audit/log.h"
#include "tests/support/support.h"

enum { KIT_PATIENCE_MS = PATIENCE_SECONDS * 1000 };

typedef struct {
    AuditLog *log;
    FindingSink *sink;
    const char *path;
} KitLog;

const char *kit_new_path(void);
/* Opens and starts it. With no path, it is a new file. */
KitLog kit_open(AuditOptions options);
/* Waits until the records in the queue are written. Repeats are not among them before a rotation or the close. */
void kit_flush(const KitLog *kit);
/* Renames the file to PATH.NUMBER, and waits until the log goes on in a new one. */
void kit_rotate(const KitLog *kit, int number);
void kit_close(const KitLog *kit);
/* What the logs of this process have said since the last kit_open(). */
const char *kit_messages(void);

/* One record that stands for `count` findings. The user, database and application default to app, shop and web. */
void kit_add(const KitLog *kit, uint64_t count, Finding finding);
/* `count` refusals of their own, with the sessions 1, 2, ... */
void kit_refuse(const KitLog *kit, uint64_t count);
void kit_add_order(const KitLog *kit, const char *first, const char *then, RowOrder rows);
/* Races, two cycles and a long transaction, with these names for the application and one table. */
const char *kit_sample_log(const char *application, const char *table);

/* Every line has to be JSON. Gives this field of the records with this rule (NULL: all), joined by blanks. */
const char *kit_fields(const char *path, const char *rule, const char *field);
uint64_t kit_total(const char *path, const char *rule);

/* Runs `lockgate audit ...`. */
#define audit_run(...) run("%s audit %s", lockgate_program(), formatted(__VA_ARGS__))
#define audit_ok(...) run_ok("%s audit %s", lockgate_program(), formatted(__VA_ARGS__))

#endif
