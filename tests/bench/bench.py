"""What every row works with: the database, the proxies, pgbench, and rounds that alternate between contestants."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from processes import Failure, Server, run
from report import Line, Median
from servers import Proxies, postgres_program
from wire import Connection

Contestant = TypeVar("Contestant")

ACCOUNT_COUNT = 500_000

# Every table that a load touches is guarded, and those that are locked together are ordered.
RULES = """\
tables:
  pgbench_accounts: {guard: [abalance]}
  pgbench_tellers: {guard: [tbalance]}
  pgbench_branches: {guard: [bbalance]}
  pgbench_history: {append_only: true}
  account_copies: {guard: [abalance]}
  shop_order: {guard: [total_cents]}
  shop_customer: {guard: [credit_cents]}
  counters: {guard: [amount]}
  wallets: {guard: [balance]}
lock_order:
  tables: [pgbench_accounts, pgbench_tellers, pgbench_branches, wallets]
"""


@dataclass(frozen=True)
class Load:
    """What pgbench runs."""

    script: str = ""  # empty if the flags choose a built-in script
    flags: str = ""
    clients: int = 16
    keywords: str = ""  # more of the connection string


SELECT_ONLY = Load(flags="-S -M simple")


@dataclass(frozen=True)
class Outcome:
    committed: int
    failed: int
    per_second: float


@dataclass
class Bench:
    folder: Path
    postgres: Server
    seconds: int
    rounds: int
    protocol: str = "simple"  # of the loads whose flags name none
    _has_accounts: bool = field(default=False, init=False)

    @contextlib.contextmanager
    def proxies(self) -> Iterator[Proxies]:
        with contextlib.ExitStack() as stack:
            yield Proxies(stack, self.folder, self.postgres.port)

    def sql(self, *statements: str) -> str:
        """Runs statements on a direct connection."""
        with Connection(self.postgres.port) as connection:
            return connection.stream(statements)

    def need_accounts(self) -> None:
        """pgbench's own tables, and an empty copy of the largest."""
        if not self._has_accounts:
            run([postgres_program("pgbench"), "-iq", f"-s{ACCOUNT_COUNT // 100_000}", address_of(self.postgres)])
            self.sql("CREATE UNLOGGED TABLE account_copies (LIKE pgbench_accounts INCLUDING INDEXES)")
            self._has_accounts = True

    def pgbench_command(self, server: Server, load: Load, extent: str) -> list[str]:
        script = self.folder / "script.sql"
        script.write_text(load.script)
        flags = ["-M", self.protocol, *load.flags.split(), *(["-f", str(script)] if load.script else [])]
        threads = f"-j{min(load.clients, 2)}"
        address = address_of(server, load.keywords)
        return [postgres_program("pgbench"), "-n", f"-c{load.clients}", threads, extent, *flags, address]

    def pgbench(self, server: Server, load: Load, extent: str = "") -> Outcome:
        """Runs for the length of one round, unless `extent` is another of pgbench's -T and -t flags."""
        printed = run(self.pgbench_command(server, load, extent or f"-T{self.seconds}"))

        def figure(pattern: str) -> str:
            if not (found := re.search(pattern, printed)):
                raise Failure(f"pgbench committed nothing through {server.name}: {printed}")
            return found[1]

        return Outcome(
            committed=int(figure(r"actually processed: ([1-9]\d*)")),
            failed=int(figure(r"failed transactions: (\d+)")),
            per_second=float(figure(r"tps = ([\d.]+)")),
        )

    def alternate(self, contestants: Sequence[Contestant], measure: Callable[[Contestant], float]) -> list[float]:
        """The median figure of each. Every round measures them all, and a different one goes first."""
        figures: list[list[float]] = [[] for _ in contestants]
        for round_number in range(self.rounds):
            for turn in range(len(contestants)):
                index = (round_number + turn) % len(contestants)
                figures[index].append(measure(contestants[index]))
        return [Median(each) for each in figures]


Row = Callable[[Bench], list[Line]]


def address_of(server: Server, keywords: str = "") -> str:
    return f"host=127.0.0.1 port={server.port} user=postgres dbname=postgres sslmode=disable {keywords}"


def cpu_per_unit(server: Server, work: Callable[[], int]) -> float:
    """The server's CPU seconds for each of the units that `work` says it did."""
    before = server.cpu_seconds()
    units = work()
    return (server.cpu_seconds() - before) / units


def check_books(what: str, found: object, expected: object) -> None:
    if str(found) != str(expected):
        raise Failure(f"{what}: {found}, where {expected} is right")
