"""Reading a large audit log, beside `jq -c .rule` over the same file."""

import hashlib
import json
import random
import subprocess
import time
from pathlib import Path

from bench import Bench, Row
from processes import Failure, supervised
from report import Line, at_least, at_most, compare, rate
from servers import lockgate_program

RECORDS = 1_000_000
CODE_PATHS = 5_000
TABLES = 200
OUTCOMES = (
    ("stale_write", "refused"),
    ("unlocked_write", "verified"),
    ("unlocked_read", "locked"),
    ("order_seen", "observed"),
    ("lock_timeout", "observed"),
)


def members_of(path: int, chance: random.Random) -> str:
    """What all records of one code path share, as an ORM would cause it."""
    rule, action = chance.choice(OUTCOMES)
    table, other = (f"table_{chance.randrange(TABLES)}" for _ in range(2))
    columns = ", ".join(f'"{table}"."column_{number}"' for number in range(chance.randrange(1, 8)))
    members = {
        "rule": rule,
        "action": action,
        "count": 1,
        "user": "shop",
        "database": "shop",
        "application": f"web-{path % 7}",
        "table": f"public.{table}",
        "columns": ["amount"],
        "statement": f'UPDATE "{table}" SET "amount" = $1, "note_{path}" = $2 WHERE "{table}"."id" = $3',
        "fingerprint": f"{chance.getrandbits(64):016x}",
        "related": f'SELECT {columns} FROM "{table}" WHERE "{table}"."id" = $1 LIMIT $2',
        **({"related_table": f"public.{other}"} if rule == "order_seen" else {"read": "transaction"}),
        "tags": {"controller": f"controller_{path % 300}", "action": "update"},
    }
    return json.dumps(members, separators=(",", ":"))[1:-1]


def write_log(path: Path) -> None:
    chance = random.Random(1)
    paths = [members_of(number, chance) for number in range(CODE_PATHS)]
    head = "0" * 64
    with path.open("w") as log:
        for seq in range(1, RECORDS + 1):
            moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(1_700_000_000 + seq // 10))
            signed = (
                f'{{"v":1,"seq":{seq},"time":"{moment}.{seq % 10}00Z",{chance.choice(paths)},'
                f'"session":{seq // 9},"client":"10.0.0.7:{30000 + seq % 9999}"'
            )
            if seq == 1:
                signed += f',"key_id":"none","prev":"{head}"'
            head = hashlib.sha256((head + signed).encode()).hexdigest()
            log.write(f'{signed},"hash":"{head}"}}\n')


def reading(bench: Bench) -> list[Line]:
    log = bench.folder / "large-audit.jsonl"
    write_log(log)
    commands = {
        "jq": ["jq", "-c", ".rule"],
        "report": [lockgate_program(), "audit", "report"],
        "verify": [lockgate_program(), "audit", "verify"],
    }
    peaks, peak_path = {}, bench.folder / "peak"

    def seconds_of(name: str) -> float:
        began = time.monotonic()
        # Through time(1): a child of this process would start out with this one's peak.
        command = ["time", "-f%M", f"-o{peak_path}", *commands[name], str(log)]
        if subprocess.run(supervised(command), stdout=subprocess.DEVNULL, check=False).returncode:
            raise Failure(f"{name} failed on the generated log")
        peaks[name] = int(peak_path.read_text()) * 1024 / 1e6
        return time.monotonic() - began

    # Each takes seconds, so there is one round.
    speeds = {name: RECORDS / seconds_of(name) for name in commands}
    size = f"{RECORDS:,} records, {log.stat().st_size / 1e6:.0f} MB"
    log.unlink()
    lines = []
    for name in ("report", "verify"):
        lines += [
            compare(f"`audit {name}`: {size}", rate, speeds[name], "jq", speeds["jq"], at_least(2)),
            Line(f"`audit {name}`: peak memory", f"{peaks[name]:.0f} MB", peaks[name], at_most(100, " MB")),
        ]
    return lines


ROWS: dict[str, Row] = {"audit-reading": reading}
