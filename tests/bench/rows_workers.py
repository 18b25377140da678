"""Workers get equal shares of the connections, and do not meet at a lock on the path of a query."""

import sys
from pathlib import Path

from bench import RULES, SELECT_ONLY, Bench, Load, Row
from processes import Server
from report import Line, Target, at_most, compare
from servers import lockgate_program

WORKERS, CONNECTIONS = 4, 64


def watched_sockets(server: Server) -> dict[str, int]:
    """How many descriptors each event loop watches, as the kernel lists them."""
    return {path.name: path.read_text().count("tfd:") for path in Path(f"/proc/{server.pid}/fdinfo").iterdir()}


def spread(bench: Bench) -> list[Line]:
    with bench.proxies() as proxies:
        lockgate = proxies.lockgate(RULES, workers=WORKERS)
        connections = [proxies.connect(lockgate) for _ in range(CONNECTIONS)]
        for connection in connections:
            connection.run("SELECT 1")
        loops = sorted(watched_sockets(lockgate).values(), reverse=True)[:WORKERS]
    # A connection is two sockets. What is left over, every loop watches for itself.
    own = (sum(loops) - 2 * CONNECTIONS) // WORKERS
    title = f"Connections on the busiest of {WORKERS} workers"
    return [compare(title, "{:.0f}".format, (loops[0] - own) // 2, "even", CONNECTIONS / WORKERS, at_most(1.25))]


def shared_locks(bench: Bench) -> list[Line]:
    bench.need_accounts()
    counter = bench.folder / "handovers"
    counter.write_bytes(bytes(8))
    library = Path(lockgate_program()).parent / "tests/bench/count_handovers.so"
    library.stat()

    def handovers() -> int:
        return int.from_bytes(counter.read_bytes(), sys.byteorder)

    def line(server: Server, title: str, load: Load, target: Target | None) -> Line:
        bench.pgbench(server, load, "-t20")
        before = handovers()
        committed = bench.pgbench(server, load).committed
        each = (handovers() - before) / committed
        return Line(f"Mutexes that pass between {WORKERS} workers, per {title}", f"{each:.3f}", each, target)

    with bench.proxies() as proxies:
        environment = [f"LD_PRELOAD={library}", f"HANDOVER_COUNTER={counter}"]
        lockgate = proxies.lockgate(RULES, workers=WORKERS, environment=environment)
        return [
            # Logins and timers take a few.
            line(lockgate, "select-only query", SELECT_ONLY, at_most(0.01, "")),
            # Workers have to tell each other who holds which row of an ordered table.
            line(lockgate, "TPC-B transaction", Load(flags="-b tpcb-like"), None),
        ]


ROWS: dict[str, Row] = {"workers-spread": spread, "workers-locks": shared_locks}
