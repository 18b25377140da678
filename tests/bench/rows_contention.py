"""Committed transactions per second where clients compete for rows. After each run the books have to balance."""

import subprocess
import time
from dataclasses import dataclass
from functools import partial

from bench import RULES, Bench, Load, Row, check_books
from processes import Failure, Server, supervised, wait_until
from report import Line, at_least, at_most, compare, rate

RETRY = "--max-tries=0"
PAYMENTS = "SELECT sum(payments) FROM wallets"
WALLET_COUNT, OPENING_BALANCE = 10, 1_000_000
# A deadlock costs a direct connection a second, so a shorter run would show little but its start.
DEADLOCKING_SECONDS = 5


@dataclass(frozen=True)
class Entry:
    server: Server
    load: Load
    may_lose_updates: bool = False
    least_seconds: int = 0


def read_then_overwrite(rows: int, begin: str = "BEGIN", lock: str = "", think_ms: int = 1) -> Load:
    script = (
        f"\\set id random(1, {rows})\n{begin};\n"
        f"SELECT amount FROM counters WHERE id = :id {lock} \\gset\n"
        f"\\sleep {think_ms} ms\n\\set amount :amount + 1\n"
        "UPDATE counters SET amount = :amount WHERE id = :id;\nCOMMIT;\n"
    )
    return Load(script, RETRY, clients=32)


def count_up(bench: Bench, rows: int, entry: Entry) -> float:
    bench.sql(
        "CREATE TABLE IF NOT EXISTS counters (id int PRIMARY KEY, amount bigint NOT NULL)",
        "TRUNCATE counters",
        f"INSERT INTO counters SELECT generate_series(1, {rows}), 0",
    )
    outcome = bench.pgbench(entry.server, entry.load)
    if not entry.may_lose_updates:
        lost = outcome.committed - int(bench.sql("SELECT sum(amount) FROM counters"))
        check_books(f"updates lost through {entry.server.name}", lost, 0)
    return outcome.per_second


def hot_rows(rows: int, bench: Bench) -> list[Line]:
    with bench.proxies() as proxies:
        pgbouncer = proxies.pgbouncer()
        entries = [
            Entry(proxies.lockgate(RULES), read_then_overwrite(rows)),
            Entry(pgbouncer, read_then_overwrite(rows, begin="BEGIN ISOLATION LEVEL SERIALIZABLE")),
            Entry(pgbouncer, read_then_overwrite(rows, lock="FOR UPDATE")),
        ]
        ours, serializable, locked = bench.alternate(entries, partial(count_up, bench, rows))
    title = f"Read-then-overwrite, {rows} hot row{'s' * (rows > 1)}, 0 lost"
    return [
        compare(title, rate, ours, "SERIALIZABLE with retries, PgBouncer", serializable, at_least(2)),
        compare(title, rate, ours, "FOR UPDATE, PgBouncer", locked, at_least(0.9)),
    ]


def cold_rows(rows: int, bench: Bench) -> list[Line]:
    load = read_then_overwrite(rows)
    with bench.proxies() as proxies:
        entries = [Entry(proxies.lockgate(RULES), load), Entry(proxies.pgbouncer(), load, may_lose_updates=True)]
        ours, theirs = bench.alternate(entries, partial(count_up, bench, rows))
    title = f"Read-then-overwrite, {rows:,} rows, 0 lost"
    return [compare(title, rate, ours, "unprotected, PgBouncer", theirs, at_least(0.9))]


def transfer_script(first: str, second: str) -> str:
    return (
        f"\\set one random(1, {WALLET_COUNT})\n"
        f"\\set other 1 + (:one + random(0, {WALLET_COUNT - 2})) % {WALLET_COUNT}\n"
        f"\\set first {first}\n\\set second {second}\n\\set amount random(1, 100)\nBEGIN;\n"
        "UPDATE wallets SET balance = balance - :amount, payments = payments + 1 WHERE id = :first;\n"
        "\\sleep 500 us\n"
        "UPDATE wallets SET balance = balance + :amount WHERE id = :second;\nCOMMIT;\n"
    )


def open_wallets(bench: Bench) -> None:
    bench.sql(
        "CREATE TABLE IF NOT EXISTS wallets (id int PRIMARY KEY, balance bigint NOT NULL, payments bigint NOT NULL)",
        "TRUNCATE wallets",
        f"INSERT INTO wallets SELECT generate_series(1, {WALLET_COUNT}), {OPENING_BALANCE}, 0",
    )


def check_wallets(bench: Bench) -> None:
    total = bench.sql("SELECT sum(balance) FROM wallets")
    check_books("the sum of the balances", total, WALLET_COUNT * OPENING_BALANCE)


def count_transfers(bench: Bench, entry: Entry) -> float:
    """Counts in the table while the load runs: pgbench's figure would include deadlocks that outlast the run."""
    open_wallets(bench)
    sessions = "FROM pg_stat_activity WHERE application_name = 'pgbench'"
    seconds = max(bench.seconds, entry.least_seconds)
    command = supervised(bench.pgbench_command(entry.server, entry.load, f"-T{seconds + 60}"))
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as pgbench:
        try:
            wait_until(lambda: pgbench.poll() is not None or bench.sql(PAYMENTS) != "0", "the first transfer")
            began, before = time.monotonic(), int(bench.sql(PAYMENTS))
            time.sleep(seconds)
            per_second = (int(bench.sql(PAYMENTS)) - before) / (time.monotonic() - began)
        finally:
            pgbench.kill()
        if complaints := pgbench.communicate()[1]:
            raise Failure(f"pgbench, through {entry.server.name}: {complaints[:600]}")
    wait_until(lambda: bench.sql(f"SELECT count(pg_terminate_backend(pid)) {sessions}") == "0", "the sessions to end")
    check_wallets(bench)
    return per_second


def transfers(bench: Bench) -> list[Line]:
    script = transfer_script(":one", ":other")
    with bench.proxies() as proxies:
        entries = [
            Entry(proxies.lockgate(RULES), Load(script, RETRY)),
            Entry(bench.postgres, Load(script, RETRY), least_seconds=DEADLOCKING_SECONDS),
            Entry(bench.postgres, Load(script, RETRY, keywords="options=-cdeadlock_timeout=20ms")),
        ]
        ours, direct, tuned = bench.alternate(entries, partial(count_transfers, bench))
    title = f"Transfers between {WALLET_COUNT} accounts in any order, total unchanged"
    return [
        compare(title, rate, ours, "direct", direct, at_least(50)),
        compare(title, rate, ours, "direct, deadlock_timeout=20ms", tuned, at_least(3)),
    ]


def transfers_without_retries(bench: Bench) -> list[Line]:
    any_order = Load(transfer_script(":one", ":other"))
    by_hand = Load(transfer_script("least(:one, :other)", "greatest(:one, :other)"))
    errors = 0

    def measure(entry: Entry) -> float:
        nonlocal errors
        open_wallets(bench)
        outcome = bench.pgbench(entry.server, entry.load)
        check_wallets(bench)
        errors += outcome.failed
        return outcome.per_second

    with bench.proxies() as proxies:
        lockgate = proxies.lockgate(RULES)
        entries = [Entry(lockgate, any_order), Entry(lockgate, by_hand), Entry(proxies.pgbouncer(), by_hand)]
        replayed, ours, theirs = bench.alternate(entries, measure)
    title = "Transfers with no retries, total unchanged"
    return [
        Line(title, f"{errors} errors", errors, at_most(0, " errors")),
        compare(f"{title}, in any order", rate, replayed, "sorted by hand", ours, at_least(0.5)),
        compare(f"{title}, sorted by hand", rate, ours, "PgBouncer", theirs, None),
    ]


ROWS: dict[str, Row] = {
    "hot-one": partial(hot_rows, 1),
    "hot-ten": partial(hot_rows, 10),
    "cold": partial(cold_rows, 100_000),
    "transfer-any": transfers,
    "transfer-once": transfers_without_retries,
}
