"""Cost grows with the job, no faster: lockgate's CPU for a job, against that for a job a tenth of its size.
Each measurement has a new lockgate, so that nothing of the job is cached."""

import dataclasses
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench import RULES, Bench, Row
from processes import Server
from report import Line, at_most, compare, duration
from wire import Connection

# Ten times, and a fifth more for noise.
LINEAR = at_most(12)
WARM_UP_SIZE = 3

Statements = Callable[[int], list[str]]


def shuffled_keys(size: int) -> list[int]:
    return [1 + number * 7919 % size for number in range(size)]


def in_list(size: int) -> list[str]:
    keys = ", ".join(map(str, shuffled_keys(size)))
    return [f"SELECT aid, abalance FROM pgbench_accounts WHERE aid IN ({keys})"]


def multi_row_insert(size: int) -> list[str]:
    rows = ", ".join(f"({-key}, 1, {key % 977}, 'row {key}')" for key in shuffled_keys(size))
    return [f"INSERT INTO account_copies (aid, bid, abalance, filler) VALUES {rows}"]


def bulk_update(size: int) -> list[str]:
    rows = ", ".join(f"({key}, {key % 977})" for key in shuffled_keys(size))
    return [
        "UPDATE pgbench_accounts SET abalance = abalance + changes.delta "
        f"FROM (VALUES {rows}) AS changes (key, delta) WHERE aid = changes.key"
    ]


def locked_rows(size: int) -> list[str]:
    return [f"SELECT abalance FROM pgbench_accounts WHERE aid = {key} FOR UPDATE" for key in range(1, size + 1)]


def growth(bench: Bench, title: str, size: int, measure: Callable[[int], float]) -> list[Line]:
    """In two steps: past a limit lockgate may do less for each item, which would hide how it grows below the limit."""
    sizes = [size // 100, size // 10, size]
    figures = bench.alternate(sizes, measure)
    return [
        compare(f"CPU: {title.format(count)}", duration, large, "a tenth of it", small, LINEAR)
        for count, large, small in zip(sizes[1:], figures[1:], figures)
    ]


def transaction_growth(title: str, size: int, statements: Statements, bench: Bench) -> list[Line]:
    bench.need_accounts()

    def measure(count: int) -> float:
        with bench.proxies() as proxies:
            lockgate = proxies.lockgate(RULES, workers=1)
            connection = proxies.connect(lockgate)
            connection.stream(["BEGIN", *statements(WARM_UP_SIZE), "ROLLBACK"])
            before = lockgate.cpu_seconds()
            connection.stream(["BEGIN", *statements(count), "ROLLBACK"])
            return lockgate.cpu_seconds() - before

    return growth(bench, title, size, measure)


def rules_for_tables(count: int) -> str:
    guards = "".join(f"  table_{number}: {{guard: [amount]}}\n" for number in range(count))
    order = "".join(f"    - table_{number}\n" for number in range(count))
    return f"tables:\n{guards}lock_order:\n  tables:\n{order}"


def rules_growth(bench: Bench) -> list[Line]:
    bench.need_accounts()

    def measure(count: int) -> float:
        with bench.proxies() as proxies:
            lockgate = proxies.lockgate(rules_for_tables(count), workers=1)
            proxies.connect(lockgate).stream(in_list(1))
            return lockgate.cpu_seconds()

    return growth(bench, "start and first query, rules for {:,} tables", 10_000, measure)


def schema_growth(bench: Bench) -> list[Line]:
    def measure(count: int) -> float:
        database, tables = f"tables_{count}", [f"table_{number}" for number in range(count)]
        bench.sql(f"CREATE DATABASE {database}")
        with Connection(bench.postgres.port, database) as direct:
            direct.stream([f"CREATE TABLE {table} (id int PRIMARY KEY, amount int)" for table in tables])
        with bench.proxies() as proxies:
            lockgate = proxies.lockgate(rules_for_tables(count), workers=1)
            before = lockgate.cpu_seconds()
            connection = proxies.connect(lockgate, database)
            for table in tables:
                connection.run(f"SELECT amount FROM {table} WHERE id = 1")
            return lockgate.cpu_seconds() - before

    # Making the tables takes long, so there is one round.
    return growth(dataclasses.replace(bench, rounds=1), "a first query on each of {:,} tables", 10_000, measure)


def slow_statement(bench: Bench) -> list[Line]:
    bench.need_accounts()
    terms = " OR ".join(f"abalance + bid * {number} = aid" for number in range(25_000))

    def longest_wait(server: Server) -> float:
        sql = f"SELECT abalance AS at_{time.monotonic_ns()} FROM pgbench_accounts WHERE false AND ({terms})"
        longest = 0.0
        with Connection(server.port) as heavy, Connection(server.port) as light, ThreadPoolExecutor(1) as thread:
            light.run("SELECT 1")
            answer = thread.submit(heavy.run, sql)
            while not answer.done():
                began = time.monotonic()
                light.run("SELECT 1")
                longest = max(longest, time.monotonic() - began)
                time.sleep(0.001)
            answer.result()
        return longest

    with bench.proxies() as proxies:
        ours, theirs = bench.alternate([proxies.lockgate(RULES, workers=1), proxies.pgbouncer()], longest_wait)
    title = f"Another client's longest wait during a new {len(terms) // 1000} kB statement"
    return [Line(title, duration(ours), ours * 1000, at_most(20, " ms"), against=f"PgBouncer: {duration(theirs)}")]


ROWS: dict[str, Row] = {
    "scale-in-list": partial(transaction_growth, "an IN list of {:,} keys", 100_000, in_list),
    "scale-insert": partial(transaction_growth, "an INSERT of {:,} rows", 100_000, multi_row_insert),
    "scale-update": partial(transaction_growth, "an UPDATE of {:,} listed rows", 50_000, bulk_update),
    "scale-transaction": partial(transaction_growth, "a transaction that locks {:,} rows", 100_000, locked_rows),
    "scale-rules": rules_growth,
    "scale-schema": schema_growth,
    "slow-statement": slow_statement,
}
