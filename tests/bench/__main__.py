"""Measures lockgate beside PgBouncer, HAProxy and Pgpool-II on a throwaway PostgreSQL, and prints a Markdown table.
The exit status is 1 if a row could not run or its books did not balance; a missed target is only reported."""

import argparse
import os
import resource
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import rows_audit
import rows_bulk
import rows_contention
import rows_features
import rows_memory
import rows_queries
import rows_replay
import rows_scaling
import rows_turns
import rows_workers
from bench import Bench, Row
from processes import Failure
from report import HEADER, describe_machine
from servers import postgres

GROUPS = (
    rows_queries,
    rows_bulk,
    rows_contention,
    rows_turns,
    rows_replay,
    rows_features,
    rows_memory,
    rows_workers,
    rows_scaling,
    rows_audit,
)
ROWS: dict[str, Row] = {name: row for group in GROUPS for name, row in group.ROWS.items()}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/bench", description=__doc__, epilog=f"Rows: {' '.join(ROWS)}")
    parser.add_argument("prefixes", nargs="*", metavar="ROW", help="run only the rows whose names start like this")
    parser.add_argument("--seconds", type=positive, default=2, help="the length of one run (default 2)")
    parser.add_argument("--rounds", type=positive, default=5, help="runs for each median (default 5)")
    parser.add_argument(
        "--protocol", choices=("simple", "extended", "prepared"), default="simple", help="of the rows that name none"
    )
    arguments = parser.parse_args()
    for prefix in arguments.prefixes:
        if not any(name.startswith(prefix) for name in ROWS):
            parser.error(f"no row starts with {prefix}; the rows are: {' '.join(ROWS)}")
    return arguments


def prepare_process() -> None:
    for name in [name for name in os.environ if name.startswith(("PG", "LOCKGATE_")) and name != "PG_BIN"]:
        del os.environ[name]
    os.environ["PATH"] += ":/usr/sbin"
    os.environ["LC_ALL"] = "C"
    os.umask(0o022)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # Also when it was ignored, as in a background job: the servers are stopped with it, and would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def print_rows(bench: Bench, names: list[str]) -> Counter[str]:
    results: Counter[str] = Counter()
    for name in names:
        try:
            for line in ROWS[name](bench):
                print(line.markdown(name), flush=True)
                results[line.result()] += 1
        except (Failure, OSError) as problem:
            print(f"| {name} | {' '.join(str(problem).replace('|', '/').split())} | | | | | **failed** |", flush=True)
            results["**failed**"] += 1
    return results


def main() -> int:
    arguments = parse_arguments()
    names = [name for name in ROWS if name.startswith(tuple(arguments.prefixes or [""]))]
    prepare_process()
    began = time.monotonic()
    print(describe_machine())
    print(f"Medians of {arguments.rounds} alternating runs of {arguments.seconds} s; {arguments.protocol} protocol.\n")
    print(HEADER, flush=True)
    with tempfile.TemporaryDirectory(prefix="lockgate-bench-") as folder, postgres(Path(folder)) as server:
        bench = Bench(Path(folder), server, arguments.seconds, arguments.rounds, arguments.protocol)
        results = print_rows(bench, names)
    print(
        f"\n{results['met']} targets met, {results['**missed**']} missed; {results['**failed**']} rows failed. "
        f"The run took {time.monotonic() - began:.0f} s."
    )
    return 1 if results["**failed**"] else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
    except Failure as failure:
        sys.exit(str(failure))
