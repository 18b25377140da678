"""Resident memory: for each idle connection, after a flood of statements that all differ in shape, and for large ones."""

import os
import random
import resource
from concurrent.futures import ThreadPoolExecutor

from bench import RULES, Bench, Row
from report import Line, at_most

IDLE_CONNECTIONS = 10_000
LARGE_CLIENTS = 4
STATEMENTS_PER_SECOND_OF_ROUND = 40_000


def idle_connections(bench: Bench) -> list[Line]:
    """Opens fewer where the limit on open files is too low for two sockets each, and says how many."""
    count = min(IDLE_CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2 - 100)
    with bench.proxies() as proxies:
        proxies.use_mock_upstream()
        lockgate = proxies.lockgate(RULES)
        before = lockgate.memory_bytes("VmRSS")
        for _ in range(count):
            proxies.connect(lockgate).run("SELECT 1 WHERE false")
        kilobytes = (lockgate.memory_bytes("VmRSS") - before) / count / 1000
    title = f"Memory per idle connection, at {count:,}, each after one query"
    return [Line(title, f"{kilobytes:.1f} kB", kilobytes, at_most(16, " kB"))]


def distinct_statements(bench: Bench) -> list[Line]:
    bench.need_accounts()
    half = STATEMENTS_PER_SECOND_OF_ROUND * bench.seconds // 2
    padding = ", ".join(f"bid AS branch_as_the_report_names_it_{number}" for number in range(12))
    peaks = []
    with bench.proxies() as proxies:
        lockgate = proxies.lockgate(RULES)
        # One connection for each worker, or more: each worker may keep a cache of its own.
        connections = [proxies.connect(lockgate) for _ in range(os.cpu_count() or 1)]
        for start in (0, half):
            statements = [
                f"SELECT abalance AS balance_{number}, {padding} FROM pgbench_accounts WHERE aid = 1"
                for number in range(start, start + half)
            ]
            for index, connection in enumerate(connections):
                connection.stream(statements[index :: len(connections)])
            peaks.append(lockgate.memory_bytes("VmHWM") / 1e6)
    return [
        Line(
            f"Peak memory after {2 * half:,} distinct statements",
            f"{peaks[1]:.1f} MB",
            peaks[1],
            at_most(128, " MB"),
            against=f"after half of them: {peaks[0]:.1f} MB",
        )
    ]


def large_statements(bench: Bench) -> list[Line]:
    def lines(title: str, sql: str, target: int) -> list[Line]:
        with bench.proxies() as proxies, ThreadPoolExecutor(LARGE_CLIENTS) as pool:
            proxies.use_mock_upstream()
            lockgate = proxies.lockgate(RULES)
            connections = [proxies.connect(lockgate) for _ in range(LARGE_CLIENTS)]
            for running in [pool.submit(connection.run, sql) for connection in connections]:
                running.result()
            peak, kept = (lockgate.memory_bytes(field) / 1e6 for field in ("VmHWM", "VmRSS"))
        title = f"Peak memory for {LARGE_CLIENTS} clients at once, each with {title}"
        return [Line(title, f"{peak:.1f} MB", peak, at_most(target, " MB"), against=f"afterwards: {kept:.1f} MB")]

    # A plain EXPLAIN is parsed in full, but needs no catalog, which the mock lacks.
    choice = random.Random(1).choice
    rows = ",".join(f"({n},{choice(['NULL', '7'])},{choice(['true', 'false'])},DEFAULT)" for n in range(60_000))
    return [
        *lines("a 1.5 MB INSERT with NULLs and booleans", f"EXPLAIN INSERT INTO journal VALUES {rows}", 128),
        *lines("a statement too large to parse", "SELECT a" + ",a" * 170_000, 256),
    ]


ROWS: dict[str, Row] = {
    "memory-idle": idle_connections,
    "memory-statements": distinct_statements,
    "memory-large": large_statements,
}
