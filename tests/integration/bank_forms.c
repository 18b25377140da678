#include "tests/integration/bank_forms.h"

#include "base/alloc.h"

/* By the primary key, or by one other. */

static const char *const READS[] = {
    "SELECT balance FROM accounts WHERE id = $a",
    "SELECT balance FROM accounts WHERE number = $n",
    "SELECT id, balance FROM accounts WHERE id = $a",
    "SELECT t.id, t.balance FROM public.accounts AS t WHERE t.id = $a LIMIT 1",
    "SELECT id, balance FROM accounts WHERE id IN ($b, $a)",
    "SELECT id, balance FROM accounts WHERE id = ANY ('{#a,#b}')",
    "SELECT id, balance FROM accounts WHERE id < 100",
    "SELECT holder, funds FROM holdings WHERE holder = $a",
    "SELECT a.id, a.balance FROM accounts a JOIN accounts b ON b.id = $b WHERE a.id = $a",
    "WITH one AS (SELECT * FROM accounts WHERE id = $a) SELECT id, balance FROM one",
    "SELECT balance + 0 FROM accounts WHERE id = $a",
};

static const char *const LOCKING_READS[] = {
    "SELECT balance FROM accounts WHERE id = $a FOR UPDATE",
    "SELECT id, balance FROM accounts WHERE id = $a FOR SHARE",
    "SELECT id, balance FROM accounts WHERE id = $a FOR KEY SHARE",
    "SELECT id, balance FROM accounts WHERE id IN ($a, $b) ORDER BY id FOR NO KEY UPDATE",
    "SELECT id, balance FROM accounts WHERE id IN ($a, $b) FOR UPDATE SKIP LOCKED",
    "SELECT id, balance FROM accounts WHERE number = $n FOR UPDATE NOWAIT",
    "SELECT a.id, a.balance FROM accounts a JOIN accounts b ON b.id = $b WHERE a.id = $a FOR UPDATE OF b",
};

static const char *const BARE_LOCKS[] = {
    "SELECT 1 FROM accounts WHERE id = $a FOR UPDATE",
    "SELECT id FROM accounts WHERE id IN ($a, $b) ORDER BY id FOR UPDATE",
    "UPDATE accounts SET note = 'seen' WHERE id = $a",
};

static const char *const OTHER_READS[] = {
    "SELECT id, balance FROM accounts WHERE id = $b FOR UPDATE",
    "SELECT id, balance FROM accounts WHERE id = $b FOR SHARE",
};

static const Move MOVES[] = {
    {"UPDATE accounts SET balance = $x", "WHERE id = $a", OVERWRITES},
    {"UPDATE accounts SET balance = $x", "WHERE id = $a", OVERWRITES},
    {"UPDATE accounts SET note = 'paid', balance = $x::bigint", "WHERE number = $n", OVERWRITES},
    {"UPDATE accounts SET balance = $x", "WHERE id = $a RETURNING id, balance", OVERWRITES | RETURNS},
    {"UPDATE accounts SET balance = $x", "WHERE id = $a AND balance = $o", OVERWRITES | MAY_MISS},
    {"UPDATE accounts SET balance = $x", "WHERE id = $a AND balance <> $x", OVERWRITES | MAY_MISS},
    {"WITH paid AS (UPDATE accounts SET balance = $x", "WHERE id = $a RETURNING id) SELECT id FROM paid", OVERWRITES},
    {"INSERT INTO accounts (id, number, balance) VALUES ($a, $n, $x) ON CONFLICT (id) DO UPDATE "
     "SET balance = EXCLUDED.balance",
     "", OVERWRITES},
    {"MERGE INTO accounts USING (SELECT 1) AS one ON id = $a WHEN MATCHED THEN UPDATE SET balance = $x", "",
     OVERWRITES},
    {"UPDATE accounts SET balance = CASE id WHEN $a THEN $x::bigint ELSE $y::bigint END", "WHERE id IN ($a, $b)",
     OVERWRITES | MOVES_BOTH},
    {"UPDATE accounts SET balance = new.balance",
     "FROM (VALUES ($a::bigint, $x::bigint), ($b, $y)) AS new (id, balance) WHERE accounts.id = new.id",
     OVERWRITES | MOVES_BOTH},
    {"INSERT INTO accounts (id, balance) VALUES ($a, $x), ($b, $y) ON CONFLICT (id) DO UPDATE "
     "SET balance = EXCLUDED.balance",
     "", OVERWRITES | MOVES_BOTH},
    {"UPDATE accounts SET balance = balance + $d", "WHERE id = $a", 0},
    {"UPDATE accounts SET balance = balance + $d", "WHERE id = $a AND balance > -1000000000000000", MAY_MISS},
    {"UPDATE accounts SET balance = balance + $d", "WHERE id = $a RETURNING id, balance", RETURNS},
    {"UPDATE accounts SET balance = balance + CASE id WHEN $a THEN $d::bigint ELSE $e::bigint END",
     "WHERE id IN ($a, $b)", MOVES_BOTH},
    {"INSERT INTO accounts (id, balance) VALUES ($a, $d) ON CONFLICT (id) DO UPDATE "
     "SET balance = accounts.balance + EXCLUDED.balance",
     "", 0},
};

/* Joins. */

#define WITH_CARDS "FROM cards c JOIN accounts a ON a.id = c.account "

static const char *const JOINED_READS[] = {
    "SELECT a.balance " WITH_CARDS "WHERE c.id = $c",
    "SELECT a.id, a.balance " WITH_CARDS "WHERE c.id IN ($c, $k)",
    "SELECT c.account, a.balance FROM cards c LEFT JOIN accounts a ON a.id = c.account WHERE c.id = $c",
    ("SELECT a.id, a.balance FROM cards c, LATERAL (SELECT * FROM accounts WHERE id = c.account LIMIT 1) a "
     "WHERE c.id = $c"),
};

static const char *const JOINED_LOCKING_READS[] = {
    "SELECT a.id, a.balance " WITH_CARDS "WHERE c.id = $c FOR UPDATE OF a",
    "SELECT a.id, a.balance " WITH_CARDS "WHERE c.id = $c FOR UPDATE OF c",
    "SELECT a.balance " WITH_CARDS "WHERE c.id = $c FOR SHARE",
};

static const char *const JOINED_OTHER_READS[] = {
    "SELECT a.id, a.balance " WITH_CARDS "WHERE c.id = $k FOR UPDATE OF a",
    "SELECT c.account, a.balance " WITH_CARDS "WHERE c.id = $k FOR SHARE",
};

static const char *const JOINED_BARE_LOCKS[] = {
    "SELECT c.id " WITH_CARDS "WHERE c.id = $c FOR UPDATE",
    "UPDATE accounts SET note = 'seen' FROM cards c WHERE c.account = accounts.id AND c.id = $c",
};

static const Move JOINED_MOVES[] = {
    {"UPDATE accounts SET balance = $x", "FROM cards c WHERE c.account = accounts.id AND c.id = $c", OVERWRITES},
    {"UPDATE accounts SET balance = $x", "FROM accounts other WHERE other.id = $b AND accounts.id = $a", OVERWRITES},
    {"MERGE INTO accounts USING cards c ON c.account = accounts.id AND c.id = $c WHEN MATCHED THEN UPDATE "
     "SET balance = $x",
     "", OVERWRITES},
    {"UPDATE accounts SET balance = sent.balance",
     "FROM jsonb_to_recordset('[{\"id\":#a,\"balance\":#x},{\"id\":#b,\"balance\":#y}]') sent (id int, balance bigint) "
     "WHERE accounts.id = sent.id",
     OVERWRITES | MOVES_BOTH},
    {"UPDATE accounts SET balance = earlier.balance + $d",
     "FROM accounts earlier WHERE earlier.id = accounts.id AND accounts.id = $a", 0},
    {"UPDATE accounts SET balance = balance + $d", "FROM cards c WHERE c.account = accounts.id AND c.id = $c", 0},
};

/* Subqueries. */

static const char *const NESTED_READS[] = {
    "SELECT (SELECT balance FROM accounts WHERE id = $a)",
    "SELECT balance FROM accounts WHERE id = (SELECT account FROM cards WHERE id = $c)",
    "SELECT id, balance FROM accounts WHERE id IN (SELECT account FROM cards WHERE id IN ($c, $k))",
    "SELECT (doc ->> 'balance')::bigint FROM (SELECT to_jsonb(a) AS doc FROM accounts a WHERE id = $a) AS one",
};

static const char *const NESTED_LOCKING_READS[] = {
    "SELECT id, balance FROM accounts WHERE id = (SELECT account FROM cards WHERE id = $c) FOR UPDATE",
    "SELECT id, balance FROM accounts WHERE id = (SELECT account FROM cards WHERE id = $c FOR UPDATE)",
    ("WITH held AS (SELECT id FROM accounts WHERE id = $a FOR UPDATE) "
     "SELECT id, balance FROM accounts JOIN held USING (id)"),
};

static const char *const NESTED_OTHER_READS[] = {
    "SELECT id, balance FROM accounts WHERE id = (SELECT account FROM cards WHERE id = $k) FOR UPDATE",
    "SELECT * FROM (SELECT id, balance FROM accounts WHERE id = $b FOR SHARE) AS other",
};

static const char *const NESTED_BARE_LOCKS[] = {
    "SELECT EXISTS (SELECT FROM accounts WHERE id = $a AND balance IS NOT NULL)",
    "SELECT EXISTS (SELECT FROM accounts WHERE id = $a AND balance > -1000000000000000 FOR UPDATE)",
    "SELECT 1 FROM accounts WHERE id = $a AND balance > -1000000000000000 LIMIT 1",
};

static const Move NESTED_MOVES[] = {
    {"UPDATE accounts SET balance = $x", "WHERE id = (SELECT account FROM cards WHERE id = $c)", OVERWRITES},
    {"UPDATE accounts SET balance = $x", "WHERE id IN (SELECT id FROM accounts WHERE number = $n FOR UPDATE)",
     OVERWRITES},
    {"UPDATE accounts SET balance = $x", "WHERE EXISTS (SELECT FROM cards WHERE account = accounts.id AND id = $c)",
     OVERWRITES},
    {"UPDATE accounts SET balance = (SELECT balance FROM accounts WHERE id = $a) + $d", "WHERE id = $a", 0},
    {"WITH held AS (SELECT id FROM accounts WHERE id = $a FOR UPDATE), "
     "seen AS (SELECT balance FROM accounts WHERE id = $a) UPDATE accounts SET balance = seen.balance + $d",
     "FROM held, seen WHERE accounts.id = held.id", 0},
    {"UPDATE accounts SET balance = balance + $d", "WHERE id = (SELECT account FROM cards WHERE id = $c)", 0},
};

/* Several keys for one row, and columns that are no key. */

static const char *const KEYED_READS[] = {
    "SELECT balance FROM accounts WHERE region = $r AND slot = $s",
    "SELECT balance FROM accounts WHERE holder = $h",
    "SELECT id, balance FROM accounts WHERE holder IN ($h, $i)",
    "SELECT id, balance FROM accounts WHERE region = $r",
};

static const char *const KEYED_LOCKING_READS[] = {
    "SELECT balance FROM accounts WHERE (region, slot) = ($r, $s) FOR UPDATE",
    "SELECT balance FROM accounts WHERE holder = $h FOR UPDATE",
    "SELECT id, balance FROM accounts WHERE region = $r ORDER BY id LIMIT 1 FOR UPDATE",
};

static const char *const KEYED_OTHER_READS[] = {
    "SELECT id, balance FROM accounts WHERE holder = $i FOR UPDATE",
    "SELECT id + 0, balance FROM accounts WHERE holder = $i FOR SHARE",
    "SELECT id, balance FROM accounts WHERE region = $r AND slot <> $s ORDER BY id LIMIT 1 FOR UPDATE",
};

static const char *const KEYED_BARE_LOCKS[] = {
    "SELECT note FROM accounts WHERE holder = $i AND balance IS NOT NULL FOR UPDATE",
    "SELECT id FROM accounts WHERE region = $r AND slot = $s FOR UPDATE",
};

static const Move KEYED_MOVES[] = {
    {"UPDATE accounts SET balance = $x", "WHERE slot = $s AND region = $r", OVERWRITES},
    {"UPDATE accounts SET balance = $x", "WHERE holder = $h", OVERWRITES},
    {"UPDATE accounts SET balance = $x", "WHERE id = $a OR number = $n", OVERWRITES},
    {"UPDATE accounts SET region = $r, balance = $x", "WHERE region = $r AND id = $a", OVERWRITES},
    {"INSERT INTO accounts (id, region, slot, balance) VALUES ($a, $r, $s, $x) ON CONFLICT (region, slot) DO UPDATE "
     "SET balance = EXCLUDED.balance",
     "", OVERWRITES},
    {"UPDATE accounts SET balance = balance + $d", "WHERE holder = $h", 0},
};

/* More rows than a proxy would want to remember. */

static const char *const BATCH_READS[] = {
    "SELECT id, balance FROM accounts",
    "SELECT id, balance FROM accounts ORDER BY id DESC",
};

static const char *const BATCH_LOCKING_READS[] = {
    "SELECT id, balance FROM accounts WHERE id >= 1000 OR id = $a ORDER BY id DESC FOR SHARE",
    "SELECT id, balance FROM accounts ORDER BY id DESC FOR UPDATE SKIP LOCKED",
};

static const char *const BATCH_OTHER_READS[] = {
    "SELECT id, balance FROM accounts WHERE id >= 1000 ORDER BY id FOR SHARE",
    "SELECT id, balance FROM accounts WHERE id >= 1000 OR id = $b ORDER BY id FOR SHARE",
    "SELECT id, balance FROM accounts WHERE id <> $a ORDER BY id FOR UPDATE SKIP LOCKED",
};

static const char *const BATCH_BARE_LOCKS[] = {
    "SELECT id FROM accounts WHERE id >= 1000 OR id = $a ORDER BY id FOR SHARE",
};

static const Move BATCH_MOVES[] = {
    {"UPDATE accounts SET balance = $x", "WHERE number = $n", OVERWRITES},
    {"UPDATE accounts SET balance = $x", "WHERE id BETWEEN $a AND $a", OVERWRITES},
    {"UPDATE accounts SET balance = CASE id WHEN $a THEN $x::bigint ELSE balance END", "WHERE id = $a OR id > 1290",
     OVERWRITES},
};

// clang-format off
#define SPELLINGS(array) {array, COUNT_OF(array)}
#define FAMILY(name, prefix) \
    {name, SPELLINGS(prefix##READS), SPELLINGS(prefix##LOCKING_READS), SPELLINGS(prefix##OTHER_READS), \
     SPELLINGS(prefix##BARE_LOCKS), prefix##MOVES, COUNT_OF(prefix##MOVES)}
// clang-format on

const BankForms BANK_FORMS[BANK_FAMILIES] = {
    FAMILY("plain statements", ),   FAMILY("joins", JOINED_),        FAMILY("subqueries", NESTED_),
    FAMILY("several keys", KEYED_), FAMILY("large batches", BATCH_),
};
