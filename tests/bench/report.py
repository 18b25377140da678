"""The lines of the result table, and the description of the machine above it."""

import os
import platform
import re
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from processes import run
from servers import lockgate_program, postgres_program

HEADER = "| Row | Load | lockgate | Against | Ratio | Target | Result |\n|---|---|--:|---|--:|---|---|"


class Median(float):
    """It keeps the runs that it is the median of."""

    runs: Sequence[float]

    def __new__(cls, runs: Sequence[float]) -> "Median":
        median = super().__new__(cls, statistics.median(runs))
        median.runs = runs
        return median


@dataclass(frozen=True)
class Target:
    text: str
    is_met_by: Callable[[float], bool]


def at_most(limit: float, unit: str = "x") -> Target:
    return Target(f"≤ {limit:g}{unit}", lambda figure: figure <= limit)


def at_least(limit: float) -> Target:
    return Target(f"≥ {limit:g}x", lambda figure: figure >= limit)


@dataclass(frozen=True)
class Line:
    load: str
    ours: str
    figure: float  # what the target is about
    target: Target | None
    against: str = ""
    ratio: str = ""

    def result(self) -> str:
        if not self.target:
            return ""
        return "met" if self.target.is_met_by(self.figure) else "**missed**"

    def markdown(self, row: str) -> str:
        cells = (row, self.load, self.ours, self.against, self.ratio, self.target.text if self.target else "")
        return f"| {' | '.join(cells)} | {self.result()} |"


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


def rate(per_second: float) -> str:
    return f"{per_second:,.0f}/s" if per_second >= 100 else f"{per_second:.1f}/s"


def compare(
    load: str, show: Callable[[float], str], ours: float, peer: str, theirs: float, target: Target | None
) -> Line:
    """Runs are compared round by round, since the machine's speed drifts."""
    rounds = zip(*(figure.runs if isinstance(figure, Median) else [figure] for figure in (ours, theirs)))
    ratio = Median([own / other if other else float("inf") for own, other in rounds])
    spread = f" ({min(ratio.runs):.2f} to {max(ratio.runs):.2f})" if len(ratio.runs) > 1 else ""
    return Line(load, show(ours), ratio, target, f"{peer}: {show(theirs)}", f"{ratio:.2f}x{spread}")


def describe_machine() -> str:
    def first(pattern: str, text: str) -> str:
        found = re.search(pattern, text)
        return found[1] if found else "unknown"

    processor = first(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    programs = {
        "lockgate": [lockgate_program(), "--version"],
        "PostgreSQL": [postgres_program("postgres"), "--version"],
        "PgBouncer": ["pgbouncer", "--version"],
        "HAProxy": ["haproxy", "-v"],
        "Pgpool-II": ["sh", "-c", "pgpool --version 2>&1"],
    }
    versions = ", ".join(name + " " + first(r"(\d+(\.\d+)+)", run(command)) for name, command in programs.items())
    return (
        f"{processor}, {len(os.sched_getaffinity(0))} cores, {memory:.0f} GiB, Linux {platform.release()}; "
        f"load average at the start {os.getloadavg()[0]:.1f}.\n{versions}."
    )
