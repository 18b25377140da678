"""Workers get equal shares of the connections, meet at no lock on the path of a query, and let none wait for another."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import RULES, SELECT_ONLY, Bench, Load, Row
from processes import Server
from report import Line, Target, at_most, compare
from servers import lockgate_program

WORKERS, CONNECTIONS = 4, 64
LARGE_CLIENTS = 6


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
        # A guarded read takes turns until its first ones have run out unused.
        bench.pgbench(server, load)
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


def neighbour(bench: Bench) -> list[Line]:
    large = "UPDATE t SET n = CASE" + " WHEN id = 1 THEN 2" * 15_000 + " END"
    columns = ",".join(f"accounts.id AS accounts_{number}" for number in range(250))
    waits: list[float] = []
    with bench.proxies() as proxies, ThreadPoolExecutor(LARGE_CLIENTS) as pool:
        proxies.use_mock_upstream()
        lockgate = proxies.lockgate(RULES, workers=1)
        small, *others = [proxies.connect(lockgate) for _ in range(LARGE_CLIENTS + 1)]
        # A plain EXPLAIN is parsed in full, but needs no catalog, which the mock lacks.
        running = [pool.submit(other.run, f"EXPLAIN {large}") for other in others]
        while not waits or not all(each.done() for each in running):
            start = time.monotonic()
            small.run(f"EXPLAIN SELECT {columns} FROM accounts AS a{len(waits)}")
            waits.append((time.monotonic() - start) * 1000)
        for each in running:
            each.result()
    title = f"Longest wait of a new 7 kB query while {LARGE_CLIENTS} statements of 285 kB are parsed"
    return [Line(title, f"{max(waits):.0f} ms", max(waits), at_most(100, " ms"))]


ROWS: dict[str, Row] = {"workers-spread": spread, "workers-locks": shared_locks, "workers-neighbour": neighbour}
