"""CPU for each small query, and the cost of a new connection."""

import dataclasses
from functools import partial

from bench import ACCOUNT_COUNT, RULES, SELECT_ONLY, Bench, Load, Row, check_books, cpu_per_unit
from processes import Server
from report import Line, at_least, at_most, compare, duration, rate

TPCB_STATEMENTS = 7
SHOP_ROWS = 10_000
ORDER_TEXTS = "reference status currency channel shipping_method shipping_city shipping_postal_code coupon_code".split()
ORDER_NUMBERS = "total_cents tax_cents shipping_cents discount_cents item_count weight_grams".split()
CUSTOMER_TEXTS = "email first_name last_name phone_number locale time_zone billing_country segment".split()
CUSTOMER_NUMBERS = "credit_cents loyalty_points order_count failed_logins".split()
SHOP_TABLES = {"shop_order": (ORDER_TEXTS, ORDER_NUMBERS), "shop_customer": (CUSTOMER_TEXTS, CUSTOMER_NUMBERS)}


def orm_script(status: str = "'void-:other'", points: str = "-:other") -> str:
    """A query of 1 to 2 kB, written as an ORM writes them, with other literals each time."""
    columns = ", ".join(
        f'"{table}"."{column}" AS "{table[5:]}_{column}"'
        for table, (texts, numbers) in SHOP_TABLES.items()
        for column in ("id", *texts, *numbers)
    )
    return (
        f"\\set id random(1, {SHOP_ROWS})\n\\set other random(1, {ACCOUNT_COUNT})\n"
        f'SELECT {columns} FROM "shop_order" INNER JOIN "shop_customer" '
        'ON ("shop_order"."customer_id" = "shop_customer"."id") WHERE ("shop_order"."id" = :id '
        f'AND "shop_order"."status" <> {status} AND "shop_customer"."loyalty_points" > {points}) LIMIT 21;\n'
    )


def create_shop(bench: Bench) -> None:
    for table, (texts, numbers) in SHOP_TABLES.items():
        columns = [f"'{name} ' || id AS {name}" for name in texts] + [f"id * 7 AS {name}" for name in numbers]
        bench.sql(
            f"DROP TABLE IF EXISTS {table}",
            f"CREATE TABLE {table} AS SELECT id, id AS customer_id, {', '.join(columns)} "
            f"FROM generate_series(1, {SHOP_ROWS}) id",
            f"ALTER TABLE {table} ADD PRIMARY KEY (id)",
            f"VACUUM ANALYZE {table}",
        )


def cpu_per_query(title: str, load: Load, statements: int, uses_tls: bool, bench: Bench) -> list[Line]:
    bench.need_accounts()
    if "shop_order" in load.script:
        create_shop(bench)
    if uses_tls:
        title, load = f"{title}, in TLS", dataclasses.replace(load, keywords="sslmode=require")

    def measure(server: Server) -> float:
        return cpu_per_unit(server, lambda: bench.pgbench(server, load).committed * statements)

    with bench.proxies() as proxies:
        lockgate = proxies.lockgate(RULES, workers=1)
        peers = {proxies.pgbouncer(): at_most(1.1)}
        if load == SELECT_ONLY:
            peers[proxies.pgpool()] = at_most(0.4)
        for server in (lockgate, *peers):
            bench.pgbench(server, load, "-t20")
        ours, *theirs = bench.alternate([lockgate, *peers], measure)
    check_books(
        "the sum of the accounts",
        bench.sql("SELECT sum(abalance) FROM pgbench_accounts"),
        bench.sql("SELECT coalesce(sum(delta), 0) FROM pgbench_history"),
    )
    return [
        compare(f"CPU per query: {title}", duration, ours, peer.name, figure, target)
        for (peer, target), figure in zip(peers.items(), theirs)
    ]


def new_connections(bench: Bench) -> list[Line]:
    bench.need_accounts()
    load = Load(flags="-S -C", clients=8)
    with bench.proxies() as proxies:
        servers = [proxies.lockgate(RULES), proxies.haproxy()]
        ours, theirs = bench.alternate(servers, lambda server: bench.pgbench(server, load).per_second)
    return [compare("A new connection per transaction", rate, ours, "HAProxy", theirs, at_least(0.8))]


def traced(script: str) -> Load:
    """pgbench can fill in a comment only in the simple protocol."""
    tagged = script.replace(";\n", " /*traceparent='00-:trace:trace-:trace-01'*/;\n")
    return Load(f"\\set trace random(1000000000000000, 9999999999999999)\n{tagged}", "-M simple")


SELECT = f"\\set aid random(1, {ACCOUNT_COUNT})\nSELECT abalance FROM pgbench_accounts WHERE aid = :aid;\n"
TPCB = (
    f"\\set aid random(1, {ACCOUNT_COUNT})\n\\set bid random(1, 5)\n\\set tid random(1, 50)\n"
    "\\set delta random(-5000, 5000)\nBEGIN;\n"
    "UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;\n"
    "SELECT abalance FROM pgbench_accounts WHERE aid = :aid;\n"
    "UPDATE pgbench_tellers SET tbalance = tbalance + :delta WHERE tid = :tid;\n"
    "UPDATE pgbench_branches SET bbalance = bbalance + :delta WHERE bid = :bid;\n"
    "INSERT INTO pgbench_history (tid, bid, aid, delta, mtime) VALUES (:tid, :bid, :aid, :delta, now());\nEND;\n"
)
ORM = f"{len(orm_script().splitlines()[-1]) / 1000:.1f} kB ORM query"

LOADS = {
    "select-simple": ("select-only, simple", SELECT_ONLY, 1),
    "select-extended": ("select-only, extended", Load(flags="-S -M extended"), 1),
    "select-prepared": ("select-only, prepared", Load(flags="-S -M prepared"), 1),
    "select-traced": ("select-only, each with its own traceparent", traced(SELECT), 1),
    "tpcb-simple": ("TPC-B, simple", Load(flags="-b tpcb-like -M simple"), TPCB_STATEMENTS),
    "tpcb-prepared": ("TPC-B, prepared", Load(flags="-b tpcb-like -M prepared"), TPCB_STATEMENTS),
    "tpcb-traced": ("TPC-B, each with its own traceparent", traced(TPCB), TPCB_STATEMENTS),
    "orm-simple": (f"{ORM}, simple", Load(orm_script(), "-M simple"), 1),
    "orm-extended": (f"{ORM}, extended", Load(orm_script("'void'", "0 - :other"), "-M extended"), 1),
    "orm-traced": (f"{ORM}, each with its own traceparent", traced(orm_script()), 1),
}

ROWS: dict[str, Row] = {
    **{name: partial(cpu_per_query, *load, False) for name, load in LOADS.items()},
    **{f"tls-{name}": partial(cpu_per_query, *load, True) for name, load in LOADS.items()},
    "connect": new_connections,
}
