"""What each protection costs where nothing conflicts: one client's transactions, on one row and on many."""

from collections.abc import Callable
from functools import partial

from bench import Bench, Load, Row
from report import Line, compare, rate

ROW_COUNT = 20_000
SIZES = (1, 80)
RULES = """\
tables:
  guarded: {guard: [amount]}
  merged: {guard: [amount], strategy: merge}
  audited: {guard: [amount], audit_writes: true}
  serialized: {serialize_by: [owner]}
lock_order:
  tables: [ordered]
"""


def keys(size: int) -> list[str]:
    return [f":key{number}" for number in range(size)]


def among(size: int) -> str:
    return f"id IN ({', '.join(keys(size))})"


def overwrite(table: str, size: int, lock: str = "") -> str:
    arms = " ".join(f"WHEN {key} THEN {key}::int" for key in keys(size))
    return (
        f"SELECT id, amount FROM {table} WHERE {among(size)} {lock};\n"
        f"UPDATE {table} SET amount = CASE id {arms} END WHERE {among(size)};\n"
    )


def add(table: str, size: int) -> str:
    return f"UPDATE {table} SET amount = amount + 1 WHERE {among(size)};\n"


def upsert(size: int) -> str:
    rows = ", ".join(f"({key}, 1, 1)" for key in keys(size))
    return f"INSERT INTO ordered VALUES {rows} ON CONFLICT (id) DO UPDATE SET amount = ordered.amount + 1;\n"


def check_then_insert(size: int) -> str:
    rows = ", ".join(["(DEFAULT, :key0, 1)"] * size)
    return f"SELECT count(*) FROM serialized WHERE owner = :key0;\nINSERT INTO serialized VALUES {rows};\n"


FEATURES: dict[str, tuple[str, Callable[[int], str]]] = {
    "watch": ("Read, then overwrite, with no rule", partial(overwrite, "watched")),
    "guard": ("Read, then overwrite, guarded", partial(overwrite, "guarded")),
    "locked": ("Locked read, then overwrite, guarded", partial(overwrite, "guarded", lock="FOR UPDATE")),
    "merge": ("Read, then overwrite, merged", partial(overwrite, "merged")),
    "audit": ("Atomic update under audit_writes", partial(add, "audited")),
    "sort": ("Atomic update under lock_order", partial(add, "ordered")),
    "upsert": ("Upsert under lock_order", upsert),
    "serialize": ("Count, then insert, under serialize_by", check_then_insert),
}


def create_tables(bench: Bench) -> None:
    for table in ("watched", "guarded", "merged", "audited", "ordered", "serialized"):
        bench.sql(
            f"DROP TABLE IF EXISTS {table}",
            f"CREATE TABLE {table} (id serial PRIMARY KEY, owner int, amount bigint)",
            f"INSERT INTO {table} (owner, amount) SELECT number, 0 FROM generate_series(1, {ROW_COUNT}) number",
            f"CREATE INDEX ON {table} (owner)",
            f"VACUUM ANALYZE {table}",
        )


def feature_cost(title: str, statements: Callable[[int], str], bench: Bench) -> list[Line]:
    lines = []
    for size in SIZES:
        create_tables(bench)
        # Distinct, and in no order.
        choices = "".join(f"\\set key{number} 1 + (:first + {number * 7919}) % {ROW_COUNT}\n" for number in range(size))
        load = Load(f"\\set first random(1, {ROW_COUNT})\n{choices}BEGIN;\n{statements(size)}COMMIT;\n", clients=1)
        with bench.proxies() as proxies:
            servers = [proxies.lockgate(RULES), proxies.pgbouncer()]
            ours, theirs = bench.alternate(servers, lambda server: bench.pgbench(server, load).per_second)
        lines.append(compare(f"{title}, {size} row{'s' * (size > 1)}", rate, ours, "PgBouncer", theirs, None))
    return lines


ROWS: dict[str, Row] = {f"feature-{name}": partial(feature_cost, *feature) for name, feature in FEATURES.items()}
