"""CPU for moving many rows or statements at once. HAProxy, which reads none of it, shows the floor."""

import time
from collections.abc import Callable
from functools import partial

from bench import ACCOUNT_COUNT, RULES, Bench, Load, Row, address_of, check_books, cpu_per_unit
from processes import Server, run
from report import Line, at_most, compare, duration
from servers import postgres_program

PIPELINE_LENGTH = 1000

# Does a job for the length of a round, and says how many times.
Job = Callable[[Bench, Server], int]


def repeat_in_psql(bench: Bench, server: Server, *commands: str) -> int:
    deadline = time.monotonic() + bench.seconds
    count = 0
    while count == 0 or time.monotonic() < deadline:
        flags = ["-XqAt", "-vON_ERROR_STOP=1", *(f"-c{command}" for command in (*commands, r"\echo :ROW_COUNT"))]
        printed = run([postgres_program("psql"), *flags, address_of(server)])
        check_books(f"rows through {server.name}", printed.strip(), ACCOUNT_COUNT)
        count += 1
    return count


def large_result(bench: Bench, server: Server) -> int:
    return repeat_in_psql(bench, server, r"\o /dev/null", "SELECT * FROM pgbench_accounts")


def copy_out(bench: Bench, server: Server) -> int:
    return repeat_in_psql(bench, server, r"\copy pgbench_accounts TO /dev/null")


def copy_in(bench: Bench, server: Server) -> int:
    path = bench.folder / "accounts.tsv"
    if not path.exists():
        path.write_text("".join(f"{number}\t1\t0\t{'x' * 84}\n" for number in range(ACCOUNT_COUNT)))
    return repeat_in_psql(bench, server, "TRUNCATE account_copies", rf"\copy account_copies FROM '{path}'")


def pipeline(bench: Bench, server: Server) -> int:
    statement = f"\\set aid random(1, {ACCOUNT_COUNT})\nSELECT abalance FROM pgbench_accounts WHERE aid = :aid;\n"
    script = f"\\startpipeline\n{statement * PIPELINE_LENGTH}\\endpipeline\n"
    return bench.pgbench(server, Load(script, "-M extended", clients=1)).committed


def cpu_per_job(title: str, job: Job, most: float, bench: Bench) -> list[Line]:
    bench.need_accounts()
    with bench.proxies() as proxies:
        servers = [proxies.lockgate(RULES, workers=1), proxies.pgbouncer(), proxies.haproxy(workers=1)]
        ours, pgbouncer, haproxy = bench.alternate(
            servers, lambda server: cpu_per_unit(server, lambda: job(bench, server))
        )
    return [
        compare(f"CPU: {title}", duration, ours, "PgBouncer", pgbouncer, at_most(most)),
        compare(f"CPU: {title}", duration, ours, "HAProxy", haproxy, None),
    ]


ROWS: dict[str, Row] = {
    "bulk-result": partial(cpu_per_job, f"a result of {ACCOUNT_COUNT:,} rows", large_result, 0.9),
    "bulk-copy-out": partial(cpu_per_job, f"COPY out, {ACCOUNT_COUNT:,} rows", copy_out, 0.9),
    "bulk-copy-in": partial(cpu_per_job, f"COPY in, {ACCOUNT_COUNT:,} rows", copy_in, 0.9),
    "bulk-pipeline": partial(cpu_per_job, f"a pipeline of {PIPELINE_LENGTH:,} statements", pipeline, 1.3),
}
