/* One row for each check, each key of a table in the rules file, and each kind of finding. A file that needs one sort
 * of row defines that macro, and includes this. */
// clang-format off
#ifndef CHECK
#define CHECK(name)
#endif
#ifndef TABLE_KEY
#define TABLE_KEY(...)
#endif
#ifndef FINDING_KIND
#define FINDING_KIND(...)
#endif

/* CHECK(name) stands for `name_check` of src/checks/name.c. Each phase takes them in this order. */

CHECK(unreadable)
CHECK(commit_after_error)
CHECK(append_only)
CHECK(append_only_schema)
CHECK(audit_health)
CHECK(lock_outside_transaction)
CHECK(version)
CHECK(overwrite)
CHECK(read_lock)
CHECK(turns)
CHECK(lock_order)
CHECK(max_waiters)
CHECK(audit_writes)
CHECK(sorting)
CHECK(read_listing)
CHECK(own_writes)
CHECK(serialize)
CHECK(acts)
CHECK(observed_writes)

/* TABLE_KEY(key, type, the members of its RulesKey) is also the field of TableRule with that name, which is zero if the
 * file leaves the key out. config/rules_keys.h has the type for each kind. Each has a row in docs/rules.md. */

TABLE_KEY(guard, const char **, .kind = VALUE_GUARD)
TABLE_KEY(version, const char *, .kind = VALUE_COLUMN)
TABLE_KEY(strategy, Strategy, .kind = VALUE_CHOICE, .words = {STRATEGY_WORDS})
TABLE_KEY(serialize_by, SerializeBy, .kind = VALUE_SERIALIZE_BY)
TABLE_KEY(nowait, bool, .kind = VALUE_SWITCH)
TABLE_KEY(append_only, bool, .kind = VALUE_SWITCH)
TABLE_KEY(mode, TableMode, .kind = VALUE_CHOICE, .words = {NULL, "enforce", "observe"})
TABLE_KEY(ignore, ColumnNames, .kind = VALUE_COLUMNS)
TABLE_KEY(max_waiters, uint32_t, .kind = VALUE_NUMBER)
TABLE_KEY(audit_writes, bool, .kind = VALUE_SWITCH)

/* FINDING_KIND(its Rule, the members of its FindingKind). Each has a row in docs/errors.md. */

FINDING_KIND(RULE_STALE_WRITE,
    .name = "stale_write", .sqlstates = {"40001"}, .harm = HARM_LOST,
    .title = "Overwrite of a value that had changed", .related_label = "read", .statement_label = "write",
    .fix = "Read and write in one transaction with FOR UPDATE, or write relative to the column (SET x = x - $1).")

FINDING_KIND(RULE_UNLOCKED_WRITE,
    .name = "unlocked_write", .sqlstates = {"LG001"}, .harm = HARM_HANDLED,
    .title = "Read, then overwrite", .related_label = "read", .statement_label = "write",
    .fix = "Read with FOR UPDATE, or write relative to the column (SET x = x - $1). With no change of code: guard the "
           "column in mode: enforce, and retry on 40001.")

FINDING_KIND(RULE_UNLOCKED_READ,
    .name = "unlocked_read", .harm = HARM_WARNED,
    .title = "Read with no lock", .related_label = "related", .statement_label = "read",
    .fix = "lockgate makes such reads take turns. Add FOR UPDATE to be safe without it.")

FINDING_KIND(RULE_STALE_CHECK,
    .name = "stale_check", .sqlstates = {"40001"}, .harm = HARM_LOST,
    .title = "Write after a check whose answer had changed", .related_label = "check", .statement_label = "write",
    .fix = "Retry on 40001, starting with the check.")

FINDING_KIND(RULE_UNLOCKED_CHECK,
    .name = "unlocked_check", .harm = HARM_HANDLED,
    .title = "Check, then write", .related_label = "check", .statement_label = "write",
    .fix = "Add a UNIQUE or EXCLUDE constraint, or lock a parent row before the check. With no change of code: give "
           "the table serialize_by.")

FINDING_KIND(RULE_LOCK_OUTSIDE_TRANSACTION,
    .name = "lock_outside_transaction", .sqlstates = {"LG002"}, .harm = HARM_WARNED,
    .title = "Lock outside a transaction", .related_label = "related", .statement_label = "read",
    .fix = "The lock ends with the statement. Put BEGIN before it and COMMIT after the write.")

FINDING_KIND(RULE_LOCK_ORDER,
    .name = "lock_order", .sqlstates = {"40P01", "LG003"}, .harm = HARM_WARNED,
    .title = "Locks out of order", .related_label = "first", .statement_label = "then",
    .fix = "Lock the tables in one order everywhere; `lockgate audit suggest` prints one.")

/* No fault: `related` locked `related_table`, and then `statement` locked `table`. */
FINDING_KIND(RULE_ORDER_SEEN,
    .name = "order_seen", .harm = HARM_NONE,
    .title = "Order of two locks", .related_label = "first", .statement_label = "then",
    .fix = "None, unless it is on a cycle.")

FINDING_KIND(RULE_APPEND_ONLY,
    .name = "append_only", .sqlstates = {"LG004"}, .harm = HARM_WARNED,
    .title = "Change to an append-only table", .related_label = "related", .statement_label = "write",
    .fix = "Insert a correcting entry instead.")

FINDING_KIND(RULE_VERSION_CHECK,
    .name = "version_check", .sqlstates = {"LG005"}, .harm = HARM_WARNED,
    .title = "Write that leaves the version alone", .related_label = "related", .statement_label = "write",
    .fix = "Add SET version = version + 1, and test the old version in WHERE.")

FINDING_KIND(RULE_VERSION_CONFLICT,
    .name = "version_conflict", .harm = HARM_FAILED,
    .title = "Optimistic check matched no row", .related_label = "read", .statement_label = "write",
    .fix = "Read again and retry. If that is frequent, lock the read with FOR UPDATE.")

FINDING_KIND(RULE_UNREADABLE,
    .name = "unreadable", .sqlstates = {"LG006"}, .harm = HARM_WARNED,
    .title = "Statement that lockgate cannot read", .related_label = "related", .statement_label = "statement",
    .fix = "Send plain statements, or give this role mode: observe under clients.")

FINDING_KIND(RULE_COMMIT_AFTER_ERROR,
    .name = "commit_after_error", .sqlstates = {"25P02"}, .harm = HARM_WARNED,
    .title = "COMMIT after an error", .related_label = "failed", .statement_label = "statement",
    .fix = "The code ignores an error, and nothing was saved. Roll back, and retry or report it.")

FINDING_KIND(RULE_LONG_TRANSACTION,
    .name = "long_transaction", .sqlstates = {"25P03", "25P04"}, .harm = HARM_WARNED, .topic = TOPIC_TRANSACTION,
    .title = "Long transaction", .related_label = "related", .statement_label = "statement",
    .fix = "Commit sooner: move network calls and waits for a person out of the transaction.")

FINDING_KIND(RULE_ABANDONED_TRANSACTION,
    .name = "abandoned_transaction", .harm = HARM_WARNED, .topic = TOPIC_TRANSACTION,
    .title = "Abandoned transaction", .related_label = "related", .statement_label = "statement",
    .fix = "The client left with writes open, and they were rolled back. Look for a crash, a timeout or a missing "
           "COMMIT.")

FINDING_KIND(RULE_LOCK_TIMEOUT,
    .name = "lock_timeout", .sqlstates = {"55P03"}, .harm = HARM_FAILED,
    .title = "Lock timeout", .related_label = "holder", .statement_label = "waiter",
    .fix = "Shorten the holder's transaction, and retry on 55P03.")

FINDING_KIND(RULE_MAX_WAITERS,
    .name = "max_waiters", .sqlstates = {"55P03"}, .harm = HARM_WARNED,
    .title = "Full queue for a row", .related_label = "holder", .statement_label = "waiter",
    .fix = "Shorten the holder's transaction, and retry on 55P03 after a pause.")

/* No fault: the rules ask for a record of each. */
FINDING_KIND(RULE_COMMITTED_WRITE,
    .name = "committed_write", .harm = HARM_NONE,
    .title = "Committed write of a guarded column", .related_label = "related", .statement_label = "write",
    .fix = "None: it is on record because of audit_writes.")

FINDING_KIND(RULE_DEADLOCK,
    .name = "deadlock", .sqlstates = {"40P01"}, .harm = HARM_FAILED,
    .title = "Deadlock", .related_label = "other", .statement_label = "victim",
    .fix = "Take these locks in one order everywhere, and retry on 40P01.")

/* The rules name `table` or `columns`, and this database has none. */
FINDING_KIND(RULE_UNMATCHED_RULE,
    .name = "unmatched_rule", .harm = HARM_WARNED, .topic = TOPIC_OPERATION,
    .title = "Rule that matches nothing", .related_label = "related", .statement_label = "statement",
    .fix = "It protects nothing. Run `lockgate check RULES --database URL`.")

FINDING_KIND(RULE_LOOKUP_FAILED,
    .name = "lookup_failed", .harm = HARM_WARNED, .topic = TOPIC_OPERATION,
    .title = "Catalog that lockgate cannot read", .related_label = "related", .statement_label = "statement",
    .fix = "Let this role read pg_catalog, on PostgreSQL 15 or later. Until then, no value is checked.")

/* A prelude failed because the schema was not what lockgate had read. */
FINDING_KIND(RULE_SCHEMA_CHANGED,
    .name = "schema_changed", .sqlstates = {"40001"}, .harm = HARM_WARNED, .topic = TOPIC_OPERATION,
    .title = "Schema changed under a statement", .related_label = "related", .statement_label = "statement",
    .fix = "Retry the transaction.")

FINDING_KIND(RULE_AUDIT_UNAVAILABLE,
    .name = "audit_unavailable", .sqlstates = {"58030"}, .harm = HARM_WARNED, .topic = TOPIC_OPERATION,
    .title = "Write while the log was failing", .related_label = "related", .statement_label = "write",
    .fix = "Free the log's disk, or unblock what reads it.")

FINDING_KIND(RULE_LIMIT,
    .name = "limit", .sqlstates = {"54000", "53200", "53300", "57014", "08P01"}, .harm = HARM_WARNED,
    .topic = TOPIC_OPERATION,
    .title = "Limit passed", .related_label = "related", .statement_label = "statement",
    .fix = "Stay within the limit that the detail names.")

FINDING_KIND(RULE_PROTOCOL,
    .name = "protocol", .sqlstates = {"08P01", "0A000"}, .harm = HARM_WARNED, .topic = TOPIC_OPERATION,
    .title = "Conversation that lockgate could not follow", .related_label = "related", .statement_label = "statement",
    .fix = "If the client works on a direct connection, report this as a fault of lockgate.")

FINDING_KIND(RULE_LOGIN,
    .name = "login", .sqlstates = {"28000", "57P03"}, .harm = HARM_WARNED, .topic = TOPIC_OPERATION,
    .title = "Login kept out", .related_label = "related", .statement_label = "statement",
    .fix = "The detail says what the client lacked.")

#undef CHECK
#undef TABLE_KEY
#undef FINDING_KIND
