"""What a migration costs the readers of its table, and what the journal costs everyone else."""

import dataclasses
import time
from concurrent.futures import ThreadPoolExecutor

from bench import RULES, Bench, Load, Row, cpu_per_unit
from processes import Server
from report import Line, at_most, compare, duration
from rows_queries import TPCB_STATEMENTS

REPORT_SECONDS = 5
NO_JOURNAL = "replay: false\ntimeouts: {migration: off}\n"


def longest_read(bench: Bench, server: Server) -> float:
    bench.sql("DROP TABLE IF EXISTS altered", "CREATE TABLE altered AS SELECT 1 AS id")
    longest = 0.0
    with bench.proxies() as proxies, ThreadPoolExecutor() as threads:
        report, migration, reader = (proxies.connect(server) for _ in range(3))
        report.stream(["BEGIN", "TABLE altered"])
        reported = threads.submit(report.run, f"SELECT pg_sleep({REPORT_SECONDS}); COMMIT")
        altered = threads.submit(migration.run, "ALTER TABLE altered ADD COLUMN memo text")
        while not altered.done():
            began = time.monotonic()
            reader.run("SELECT id FROM altered")
            longest = max(longest, time.monotonic() - began)
            time.sleep(0.005)
        reported.result()
        altered.result()
    bench.sql("SELECT memo FROM altered")
    return longest


def migration_behind_report(bench: Bench) -> list[Line]:
    with bench.proxies() as proxies:
        ours = longest_read(bench, proxies.lockgate(RULES))
    direct = longest_read(bench, bench.postgres)
    title = f"Longest read while ALTER TABLE outwaits a {REPORT_SECONDS} s report"
    line = compare(title, duration, ours, "direct", direct, at_most(300, " ms"))
    return [dataclasses.replace(line, figure=ours * 1000)]


def journal_cost(bench: Bench) -> list[Line]:
    bench.need_accounts()
    load = Load(flags="-b tpcb-like")

    def measure(server: Server) -> float:
        return cpu_per_unit(server, lambda: bench.pgbench(server, load).committed * TPCB_STATEMENTS)

    with bench.proxies() as proxies:
        servers = [proxies.lockgate(RULES, workers=1), proxies.lockgate(RULES + NO_JOURNAL, workers=1)]
        for server in servers:
            bench.pgbench(server, load, "-t20")
        ours, without = bench.alternate(servers, measure)
    return [compare("CPU per query: TPC-B", duration, ours, "with no journal", without, at_most(1.03))]


ROWS: dict[str, Row] = {
    "replay-migration": migration_behind_report,
    "replay-journal": journal_cost,
}
