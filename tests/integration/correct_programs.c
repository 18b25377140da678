#include "tests/integration/correct_programs.h"

enum { LASTING_ROWS = 5 };

const char CORRECT_PROGRAMS_SCHEMA[] =
    "DROP SCHEMA IF EXISTS public, other CASCADE; CREATE SCHEMA public; CREATE SCHEMA other;"
    "CREATE TABLE accounts (id int PRIMARY KEY, name text UNIQUE, balance numeric(12,2) CHECK (balance >= 0),"
    "                       rate float8 DEFAULT 0.1, visits int DEFAULT 0, version int DEFAULT 0);"
    "INSERT INTO accounts SELECT n, 'n' || n, 500 FROM generate_series(1, 5) AS n;"
    "CREATE TABLE other.accounts (LIKE accounts INCLUDING ALL); INSERT INTO other.accounts TABLE accounts;"
    "CREATE VIEW funds AS SELECT id AS holder, balance AS amount FROM accounts;"
    "CREATE TABLE stock (shop int, item bigint, quantity int, PRIMARY KEY (shop, item)) PARTITION BY LIST (shop);"
    "CREATE TABLE stock_1 PARTITION OF stock FOR VALUES IN (1); CREATE TABLE stock_n PARTITION OF stock DEFAULT;"
    "INSERT INTO stock SELECT s, i, 50 FROM generate_series(1, 5) AS s, generate_series(1, 5) AS i;"
    "CREATE TABLE entries (id serial PRIMARY KEY, amount int DEFAULT 0,"
    "                      account int REFERENCES accounts DEFERRABLE INITIALLY DEFERRED);"
    "CREATE TABLE counters (id int PRIMARY KEY, hits int); INSERT INTO counters SELECT generate_series(1, 5), 0;"
    "CREATE FUNCTION bump(which bigint) RETURNS int LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE 'bump';"
    "    UPDATE counters SET hits = hits + 1 WHERE id = which; RETURN 1; END $$;"
    "CREATE FUNCTION count_entry() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
    "    UPDATE public.counters SET hits = hits + 1 WHERE id = NEW.account; RETURN NULL; END $$;"
    "CREATE TRIGGER counted AFTER INSERT ON entries FOR EACH ROW EXECUTE FUNCTION count_entry();"
    "GRANT USAGE ON SCHEMA public TO pg_monitor; GRANT SELECT ON accounts TO pg_monitor";

/* Rows a and b always exist; row t comes and goes; m is an amount, and s names a savepoint or a cursor. */

#define OVERWRITE "UPDATE accounts SET balance = $m WHERE id = $a"
#define LOCKED_READ "SELECT balance FROM accounts WHERE id = $a FOR UPDATE"

static const Phrase CONTROLS[] = {
    {OUTSIDE_TRANSACTION, .action = {"BEGIN"}},
    {OUTSIDE_TRANSACTION, .action = {"begin"}},
    {OUTSIDE_TRANSACTION, .action = {"START TRANSACTION ISOLATION LEVEL READ COMMITTED, READ WRITE"}},
    {OUTSIDE_TRANSACTION, .action = {"BEGIN READ ONLY"}},
    {OUTSIDE_TRANSACTION, .action = {"BEGIN", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"}},
    {OUTSIDE_TRANSACTION, .action = {"BEGIN", "SET TRANSACTION READ ONLY"}},
    {OUTSIDE_TRANSACTION, .action = {"BEGIN", "SET LOCAL ROLE pg_monitor"}},
    {OUTSIDE_TRANSACTION, .action = {"BEGIN", "SET LOCAL search_path = other, public"}},
    {INSIDE_TRANSACTION, .action = {"COMMIT"}},
    {INSIDE_TRANSACTION, .action = {"END"}},
    {INSIDE_TRANSACTION, .action = {"ROLLBACK"}},
    {INSIDE_TRANSACTION, .action = {"SAVEPOINT s#s"}},
    {INSIDE_TRANSACTION, .action = {"SAVEPOINT s#s", "SAVEPOINT \"S#s\""}},
    {INSIDE_TRANSACTION, .action = {"ROLLBACK TO s#s"}},
    {INSIDE_TRANSACTION, .action = {"RELEASE s#s"}},
    {INSIDE_TRANSACTION, .action = {"COMMIT AND CHAIN"}},
    {INSIDE_TRANSACTION, .action = {"ROLLBACK AND CHAIN"}},
};

static const Phrase READS[] = {
    {.action = {"SELECT * FROM accounts WHERE id = $a"}},
    {.action = {"SELECT balance, rate FROM accounts WHERE id = $t"}},
    {.action = {"select \"balance\" /* ; */ from ONLY accounts a where (a.id = $a) limit 1 -- it's\n"}},
    {.action = {"SELECT id, balance FROM accounts WHERE id IN ($b, $a, $t) ORDER BY id DESC"}},
    {.action = {"SELECT id, visits FROM accounts WHERE id = ANY ('{#a,#b}') ORDER BY 1"}},
    {.action = {"SELECT * FROM accounts WHERE name = 'n#a' AND balance >= $m"}},
    {.action = {"SELECT sum(balance), count(*) FROM accounts WHERE id IN ($a, $b)"}},
    {.action = {"SELECT DISTINCT balance FROM accounts WHERE id = $a"}},
    {.action = {"SELECT balance FROM accounts WHERE id = $a UNION SELECT $m::numeric ORDER BY 1"}},
    {.action = {"SELECT balance, rank() OVER (ORDER BY id) FROM accounts WHERE id = $a"}},
    {.action = {"SELECT hits, balance FROM counters c LEFT JOIN accounts a ON a.id = $t WHERE c.id = $a"}},
    {.action = {"SELECT amount FROM funds WHERE holder = $a"}},
    {.action = {"SELECT quantity FROM stock WHERE shop = $a AND item = $b"}},
    {.action = {"SELECT hits FROM counters WHERE id = $a"}},
    {.action = {"SELECT 'é;''', E'\\'', $$;$$, balance FROM accounts WHERE id = $a"}},
    {.action = {"COPY (SELECT * FROM accounts WHERE id = #a) TO STDOUT"}},
    {INSIDE_TRANSACTION,
     .action = {"DECLARE c#t CURSOR FOR SELECT * FROM accounts ORDER BY id", "FETCH 2 FROM c#t", "CLOSE c#t"}},
    {INSIDE_TRANSACTION, .action = {"SELECT * FROM accounts WHERE id IN ($b, $a) ORDER BY id DESC FOR SHARE"}},
};

static const Phrase WRITES[] = {
    {.action = {"UPDATE accounts SET balance = balance - $m WHERE id = $a"}},
    {.action = {"UPDATE accounts SET balance = balance - $m WHERE id = $a AND balance >= $m RETURNING *"}},
    {.action = {"UPDATE accounts SET balance = COALESCE(balance, 0) + $m / 7.0, rate = rate * 1.1 WHERE id = $a"}},
    {.action = {"UPDATE accounts SET balance = GREATEST(balance - $m, 0) WHERE id IN ($b, $a, $t)"}},
    {.action = {"UPDATE accounts SET balance = balance + 1, visits = visits + 1 WHERE balance < $m"}},
    {.action = {"UPDATE accounts a SET balance = a.balance + v.m FROM (VALUES ($b::int, $m::int), ($a, 1)) v (id, m) "
                "WHERE a.id = v.id"}},
    {.action = {"UPDATE accounts SET balance = $m WHERE id = $a AND balance = 500"}},
    {.action = {"UPDATE accounts SET balance = $m WHERE id = $a /* lockgate:allow */"}},
    {.action = {"UPDATE accounts SET name = name WHERE id = $a"}},
    {.action = {"UPDATE funds SET amount = amount + $m WHERE holder = $a"}},
    {.action = {"UPDATE stock SET quantity = quantity - 1 WHERE (shop, item) IN (($b, $a), ($a, $b))"}},
    {.action = {"UPDATE counters SET hits = $m WHERE id = $a"}},
    {.action = {"WITH paid AS (UPDATE accounts SET balance = balance + $m WHERE id IN ($a, $b) RETURNING *) "
                "SELECT id, balance FROM paid ORDER BY id"}},
    {.action = {"INSERT INTO accounts (id, balance) VALUES ($t, $m) RETURNING id, balance"}},
    {.action = {"INSERT INTO accounts (id, balance) VALUES ($t, $m) ON CONFLICT DO NOTHING"}},
    {.action = {"INSERT INTO accounts AS a (id, balance) VALUES ($t, $m), ($a, 1) ON CONFLICT (id) DO UPDATE "
                "SET balance = a.balance + EXCLUDED.balance"}},
    {.action = {"MERGE INTO accounts a USING (SELECT $t::int AS id) s ON a.id = s.id WHEN MATCHED THEN UPDATE "
                "SET balance = a.balance + 1 WHEN NOT MATCHED THEN INSERT (id, balance) VALUES (s.id, 1)"}},
    {.action = {"DELETE FROM accounts WHERE id IN ($t, $t + 1)"}},
    {.action = {"INSERT INTO entries (account, amount) VALUES ($a, $m)"}},
    {.action = {"INSERT INTO entries (account, amount) VALUES ($t, $m)"}},
    {.action = {"SELECT bump($a)"}},
    {.action = {"EXPLAIN (COSTS OFF) UPDATE accounts SET balance = 1 WHERE false"}},
};

static const Phrase OVERWRITES[] = {
    {INSIDE_TRANSACTION, {LOCKED_READ}, {OVERWRITE}},
    {INSIDE_TRANSACTION, {LOCKED_READ}, {OVERWRITE, "UPDATE accounts SET balance = $m / 3.0 WHERE id = $a"}},
    {INSIDE_TRANSACTION, {LOCKED_READ}, {"SAVEPOINT inside", "ROLLBACK TO inside", OVERWRITE}},
    {INSIDE_TRANSACTION, {LOCKED_READ, "SAVEPOINT inside", OVERWRITE}, {"ROLLBACK TO inside", OVERWRITE}},
    {INSIDE_TRANSACTION, {"SAVEPOINT inside", LOCKED_READ, "RELEASE inside"}, {OVERWRITE}},
    {INSIDE_TRANSACTION, {LOCKED_READ}, {"INSERT INTO entries (account) VALUES ($a)", OVERWRITE}},
    {INSIDE_TRANSACTION, {LOCKED_READ}, {"UPDATE accounts SET balance = balance + 1 WHERE id = $a", OVERWRITE}},
    {INSIDE_TRANSACTION, {LOCKED_READ, "SELECT * FROM accounts WHERE id = $a"}, {OVERWRITE}},
    {INSIDE_TRANSACTION, {"SELECT * FROM accounts WHERE name = 'n#a' FOR NO KEY UPDATE"}, {OVERWRITE}},
    {INSIDE_TRANSACTION, {"SELECT balance FROM accounts WHERE name = 'n#a' FOR SHARE"}, {OVERWRITE}},
    {INSIDE_TRANSACTION, {"SELECT * FROM accounts ORDER BY id FOR UPDATE NOWAIT"}, {OVERWRITE}},
    {INSIDE_TRANSACTION, {"LOCK accounts IN EXCLUSIVE MODE", "SELECT * FROM accounts WHERE id = $a"}, {OVERWRITE}},
    {INSIDE_TRANSACTION, {"UPDATE accounts SET visits = visits + 1 WHERE id = $a RETURNING balance"}, {OVERWRITE}},
    {INSIDE_TRANSACTION,
     {"SELECT a.* FROM accounts a JOIN counters c USING (id) WHERE a.id = $a FOR UPDATE OF a"},
     {"UPDATE accounts SET (balance, rate, version) = ($m, 0.3, 1) WHERE id = $a RETURNING balance"}},
    {INSIDE_TRANSACTION,
     {"SELECT id, balance FROM accounts WHERE id IN ($a, $b) ORDER BY id FOR UPDATE"},
     {"UPDATE accounts SET balance = CASE id WHEN $a THEN $m ELSE 7 END WHERE id IN ($b, $a)"}},
    {INSIDE_TRANSACTION,
     {LOCKED_READ},
     {"INSERT INTO accounts (id, balance) VALUES ($a, $m) ON CONFLICT (id) DO UPDATE SET balance = EXCLUDED.balance"}},
    {INSIDE_TRANSACTION,
     {"SELECT amount FROM funds WHERE holder = $a FOR UPDATE"},
     {"UPDATE funds SET amount = $m WHERE holder = $a"}},
    {INSIDE_TRANSACTION,
     {"SELECT quantity FROM stock WHERE shop = 1 AND item = $a FOR UPDATE"},
     {"UPDATE stock_1 SET quantity = $m WHERE item = $a AND shop = 1"}},
    {INSIDE_TRANSACTION,
     {"INSERT INTO accounts (id, balance) VALUES ($t, 0)"},
     {"UPDATE accounts SET balance = $m WHERE id = $t"}},
    {INSIDE_TRANSACTION,
     {"SELECT 1 FROM accounts WHERE id = $a FOR UPDATE"},
     {"UPDATE accounts SET balance = (SELECT count(*) FROM entries WHERE account = $a) WHERE id = $a"}},
    {OUTSIDE_TRANSACTION,
     {"BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT * FROM accounts WHERE id = $a"},
     {OVERWRITE}},
    {OUTSIDE_TRANSACTION,
     {"BEGIN", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "SELECT balance FROM accounts WHERE id = $a"},
     {OVERWRITE, "COMMIT"}},
};

static const Phrase ODDITIES[] = {
    {.action = {"SELECT balance / 0 FROM accounts WHERE id = $a"}},
    {.action = {"SELECT balance, missing FROM accounts WHERE id = $a"}},
    {.action = {"SELECT balance FROM accounts WHERE id = 'x'"}},
    {.action = {"SELECT balance FROM accounts WHERE id = $a AND AND"}},
    {.action = {"SELECT * FROM missing WHERE id = $a"}},
    {.action = {"UPDATE accounts SET balance = balance + missing WHERE id IN ($a, $b)"}},
    {.action = {"UPDATE accounts SET balance = balance * 1e12 + 1e12 WHERE id = $a"}},
    {.action = {"DO $$ BEGIN RAISE WARNING 'w#a' USING HINT = 'h'; END $$"}},
    {.action = {""}},
    {.action = {"SET extra_float_digits = -#a"}},
    {.action = {"SET lock_timeout = '#t s'", "SHOW lock_timeout"}},
    {.action = {"RESET ALL"}},
    {.action = {"PREPARE p#t (int) AS UPDATE accounts SET balance = balance + 1 WHERE id = $1"}},
    {.action = {"EXECUTE p#t (#a)"}},
    {.action = {"ALTER TABLE accounts ADD IF NOT EXISTS extra#t int DEFAULT 1"}},
    {.action = {"CREATE INDEX IF NOT EXISTS by_hits ON counters (hits)"}},
    {.action = {"SELECT pg_advisory_xact_lock($a::int, $b::int)"}},
    {.action = {"SET CONSTRAINTS ALL IMMEDIATE"}},
};

static bool fits(const Phrase *phrase, bool is_in_transaction)
{
    return phrase->place != (is_in_transaction ? OUTSIDE_TRANSACTION : INSIDE_TRANSACTION);
}

const Phrase *correct_phrase(Dice *dice, bool is_in_transaction)
{
    static const struct {
        const Phrase *phrases;
        size_t count;
    } KINDS[] = {
        {CONTROLS, COUNT_OF(CONTROLS)}, {CONTROLS, COUNT_OF(CONTROLS)},     {READS, COUNT_OF(READS)},
        {READS, COUNT_OF(READS)},       {WRITES, COUNT_OF(WRITES)},         {WRITES, COUNT_OF(WRITES)},
        {ODDITIES, COUNT_OF(ODDITIES)}, {OVERWRITES, COUNT_OF(OVERWRITES)}, {OVERWRITES, COUNT_OF(OVERWRITES)}};
    for (;;) {
        int kind = dice_roll(dice, COUNT_OF(KINDS));
        const Phrase *phrase = &KINDS[kind].phrases[dice_roll(dice, (int)KINDS[kind].count)];
        if (fits(phrase, is_in_transaction))
            return phrase;
    }
}

Values correct_values(Dice *dice)
{
    Values values = {{0}};
    long row = VALUE(values, 'a') = 1 + dice_roll(dice, LASTING_ROWS);
    VALUE(values, 'b') = 1 + (row + dice_roll(dice, LASTING_ROWS - 1)) % LASTING_ROWS;
    VALUE(values, 't') = 100 + dice_roll(dice, 3);
    VALUE(values, 'm') = dice_roll(dice, 600);
    VALUE(values, 's') = dice_roll(dice, 2);
    return values;
}

const char *correct_rules(Dice *dice)
{
    static const char *const SETTINGS[] = {
        "strategy: auto", "strategy: pessimistic", "strategy: optimistic",
        "watch: all",     "mode: observe",         "outside_transaction: verify",
    };
    if (dice_one_in(dice, 6))
        return NULL;
    return formatted(
        "%s\nlock_order: {tables: [accounts, stock]}\n"
        "tables: {accounts: {guard: [balance]}, stock: {guard: [quantity]}, entries: {append_only: true}}\n",
        DICE_PICK(dice, SETTINGS));
}
