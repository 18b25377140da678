"""Turns and merge: updates lost on a pool, pages that only read, and hot rows with a long think time."""

import asyncio
import itertools
import struct
import time
from dataclasses import dataclass
from functools import partial

from bench import RULES, Bench, Load, Row
from processes import Server
from report import Line, at_least, at_most, compare, rate
from rows_contention import Entry, count_up, read_then_overwrite
from wire import PROTOCOL_3_0, first_value, message

POOL_SIZE = 10
THINK_SECONDS = 0.002
MERGE_RULES = RULES.replace("counters: {guard: [amount]}", "counters: {guard: [amount], strategy: merge}")

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def fill_counters(bench: Bench, rows: int) -> None:
    bench.sql(
        "DROP TABLE IF EXISTS counters",
        "CREATE TABLE counters (id int PRIMARY KEY, amount bigint NOT NULL, views bigint DEFAULT 0)",
        f"INSERT INTO counters SELECT generate_series(1, {rows}), 0",
    )


async def exchange(stream: Stream, request: bytes) -> bytes | None:
    """Gives the first value of the answer, or None for an error."""
    reader, writer = stream
    writer.write(request)
    answer: bytes | None = b""
    while True:
        header = await reader.readexactly(5)
        body = await reader.readexactly(int.from_bytes(header[1:], "big") - 4)
        if header[:1] == b"Z":
            return answer
        answer = first_value(body) if header[:1] == b"D" else None if header[:1] == b"E" else answer


@dataclass
class Pool:
    """Lends a connection for each statement, first come first served, and never retries."""

    free: asyncio.Queue[Stream]
    is_tagged: bool
    written: int = 0
    refused: int = 0

    async def run(self, sql: str, request: int) -> bytes | None:
        tag = f" /*request_id='{request}'*/" if self.is_tagged else ""
        async with self.door:
            stream = await self.free.get()
        try:
            return await exchange(stream, message(b"Q", f"{sql}{tag}\0".encode()))
        finally:
            self.free.put_nowait(stream)

    def __post_init__(self) -> None:
        self.door = asyncio.Lock()  # a Queue alone lets a newcomer overtake those that wait

    async def add_one(self, row: int, request: int) -> None:
        amount = await self.run(f"SELECT amount FROM counters WHERE id = {row}", request)
        await asyncio.sleep(THINK_SECONDS)
        answer = await self.run(f"UPDATE counters SET amount = {int(amount or 0) + 1} WHERE id = {row}", request)
        self.written += answer is not None
        self.refused += answer is None


async def load_pool(port: int, at_once: int, rows: int, is_tagged: bool, seconds: int) -> Pool:
    pool = Pool(asyncio.Queue(), is_tagged)
    streams = [await asyncio.open_connection("127.0.0.1", port) for _ in range(POOL_SIZE)]
    for stream in streams:
        await exchange(stream, message(b"", struct.pack("!I", PROTOCOL_3_0) + b"user\0postgres\0\0"))
        pool.free.put_nowait(stream)
    numbers, end = itertools.count(), time.monotonic() + seconds
    await pool.add_one(1, next(numbers))

    async def serve_requests() -> None:
        while time.monotonic() < end:
            number = next(numbers)
            await pool.add_one(1 + hash((number,)) % rows, number)

    await asyncio.gather(*(serve_requests() for _ in range(at_once)))
    for _, writer in streams:
        writer.close()
    return pool


def pooled(at_once: int, rows: int, most_lost: int, most_refused: int | None, bench: Bench) -> list[Line]:
    lines = []
    for is_tagged in (False, True):
        fill_counters(bench, rows)
        with bench.proxies() as proxies:
            pool = asyncio.run(load_pool(proxies.lockgate("").port, at_once, rows, is_tagged, 2 * bench.seconds))
        lost = 100 * (pool.written - int(bench.sql("SELECT sum(amount) FROM counters"))) / pool.written
        refused = 100 * pool.refused / (pool.written + pool.refused)
        title = f"Pool of {POOL_SIZE}, {at_once} requests on {rows} row{'s' * (rows > 1)}, {'tags' if is_tagged else 'no tags'}"
        lines.append(Line(title, f"{lost:.2f}% lost", lost, at_most(0 if is_tagged else most_lost, "%")))
        lines.append(Line(title, f"{refused:.2f}% refused", refused, at_most(most_refused, "%") if most_refused else None))
    return lines


def pages(bench: Bench) -> list[Line]:
    read = "SELECT amount FROM counters WHERE id = 1;\n\\sleep 20 ms\n"
    scripts = {
        "in a transaction": f"BEGIN;\n{read}COMMIT;\n",
        "outside one": read,
        "with a view counter": f"BEGIN;\n{read}UPDATE counters SET views = views + 1 WHERE id = 1;\nCOMMIT;\n",
    }

    def measure(load: Load, is_direct: bool) -> float:
        with bench.proxies() as proxies:
            server: Server = bench.postgres if is_direct else proxies.lockgate(RULES)
            return bench.pgbench(server, load).per_second

    lines = []
    fill_counters(bench, 1)
    for how, script in scripts.items():
        ours, direct = bench.alternate([False, True], partial(measure, Load(script)))
        lines.append(compare(f"16 pages of 20 ms on one guarded row, {how}", rate, ours, "direct", direct, at_least(0.9)))
    return lines


def merged(think_ms: int, least: int, bench: Bench) -> list[Line]:
    load = partial(read_then_overwrite, 1, "BEGIN", think_ms=think_ms)
    with bench.proxies() as proxies:
        entries = [Entry(proxies.lockgate(MERGE_RULES), load("")), Entry(proxies.pgbouncer(), load("FOR UPDATE"))]
        ours, locked = bench.alternate(entries, partial(count_up, bench, 1))
    title = f"Read-then-overwrite under merge, 1 hot row, {think_ms} ms, 0 lost"
    return [compare(title, rate, ours, "FOR UPDATE, PgBouncer", locked, at_least(least))]


ROWS: dict[str, Row] = {
    "pool-one": partial(pooled, 8, 1, 1, 2),
    "pool-ten": partial(pooled, 32, 10, 2, None),
    "pages": pages,
    "merge-short": partial(merged, 1, 2),
    "merge-long": partial(merged, 20, 20),
}
