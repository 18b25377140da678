"""PostgreSQL, lockgate and the peers. Every proxy gives each client a server connection of its own, over plain TCP."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from processes import Failure, Server, reserved_port, run, serving, wait_until
from wire import Connection

POSTGRES_SETTINGS = (
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "fsync=off",
    "autovacuum=off",
    "shared_buffers=512MB",
    "max_wal_size=4GB",
    "max_connections=300",
    "jit=off",
    "log_min_messages=fatal",
)

PGBOUNCER_CONFIGURATION = """\
[databases]
* = host=127.0.0.1 port={upstream}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = users.txt
pool_mode = session
default_pool_size = 64
server_tls_sslmode = disable
client_tls_sslmode = allow
client_tls_cert_file = server.crt
client_tls_key_file = server.key
log_connections = 0
log_disconnections = 0
"""

HAPROXY_CONFIGURATION = """\
global
    maxconn 400
    {threads}
listen postgres
    mode tcp
    timeout connect 10s
    timeout client 10m
    timeout server 10m
    bind 127.0.0.1:{port}
    server postgres 127.0.0.1:{upstream}
"""

PGPOOL_CONFIGURATION = """\
backend_clustering_mode = 'streaming_replication'
listen_addresses = '127.0.0.1'
port = {port}
pcp_listen_addresses = ''
pcp_port = {port}
socket_dir = '{folder}'
unix_socket_directories = '{folder}'
pcp_socket_dir = '{folder}'
logdir = '{folder}'
pid_file_name = '{folder}/pgpool.pid'
pool_passwd = ''
backend_hostname0 = '127.0.0.1'
backend_port0 = {upstream}
backend_weight0 = 1
backend_flag0 = 'ALWAYS_PRIMARY|DISALLOW_TO_FAILOVER'
num_init_children = 20
child_life_time = 0
sr_check_period = 0
sr_check_user = 'postgres'
"""


def postgres_program(name: str) -> str:
    folder = os.environ.get("PG_BIN") or max(Path("/usr/lib/postgresql").glob("[1-9][0-9]/bin/initdb")).parent
    return f"{folder}/{name}"


def lockgate_program() -> str:
    return os.path.abspath(os.environ.get("LOCKGATE", "build/lockgate"))


def accepts_login(port: int) -> bool:
    with contextlib.suppress(Failure, OSError), Connection(port):
        return True
    return False


@contextlib.contextmanager
def postgres(folder: Path) -> Iterator[Server]:
    """Also puts into the folder what the proxies need: a certificate and a list of users."""
    if os.geteuid() == 0:
        shutil.chown(folder, "nobody")
    (folder / "users.txt").write_text('"postgres" ""\n')
    make_certificate = "openssl req -x509 -nodes -subj /CN=localhost -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    run([*make_certificate.split(), "-out", "server.crt", "-keyout", "server.key"], unprivileged_in=folder)
    initdb_flags = "-D data -U postgres -A trust -E UTF8 --no-locale --no-sync"
    run([postgres_program("initdb"), *initdb_flags.split()], unprivileged_in=folder)
    with reserved_port() as port:
        command = [postgres_program("postgres"), "-Ddata", f"-p{port}", *(f"-c{line}" for line in POSTGRES_SETTINGS)]
        with serving("PostgreSQL", command, port, folder, unprivileged=True) as server:
            wait_until(lambda: accepts_login(port), "PostgreSQL")
            yield server


class Proxies:
    """Starts proxies in front of one upstream. They and its connections end when the stack is closed."""

    def __init__(self, stack: contextlib.ExitStack, folder: Path, upstream_port: int) -> None:
        self._stack = stack
        self._folder = folder
        self._upstream = upstream_port

    def lockgate(self, rules: str, *, workers: int | None = None, environment: Sequence[str] = ()) -> Server:
        port = self._stack.enter_context(reserved_port())
        (self._folder / f"{port}.yaml").write_text(rules)
        flags = (
            f"--listen 127.0.0.1:{port} --upstream postgresql://127.0.0.1:{self._upstream}?sslmode=disable "
            f"--rules {port}.yaml --audit-log {port}.jsonl --tls-cert server.crt --tls-key server.key"
        ).split()
        flags += ["--workers", str(workers)] if workers else []
        return self._start("lockgate", ["env", *environment, lockgate_program(), "serve", *flags], port, False)

    def pgbouncer(self) -> Server:
        return self._start_peer("PgBouncer", ["pgbouncer"], PGBOUNCER_CONFIGURATION)

    def haproxy(self, *, workers: int | None = None) -> Server:
        configuration = HAPROXY_CONFIGURATION.replace("{threads}", f"nbthread {workers}" if workers else "")
        return self._start_peer("HAProxy", ["haproxy", "-db", "-f"], configuration)

    def pgpool(self) -> Server:
        return self._start_peer("Pgpool-II", ["pgpool", "-n", "-D", "-f"], PGPOOL_CONFIGURATION)

    def connect(self, server: Server, database: str = "postgres") -> Connection:
        return self._stack.enter_context(Connection(server.port, database))

    def use_mock_upstream(self) -> None:
        """Proxies started from now on stand in front of a mock, which holds more connections than PostgreSQL can."""
        self._upstream = self._stack.enter_context(reserved_port())
        command = [sys.executable, "-B", str(Path(__file__).resolve().with_name("mock_upstream.py"))]
        self._start("the mock upstream", [*command, str(self._upstream)], self._upstream, False)

    def _start_peer(self, name: str, command: Sequence[str], template: str) -> Server:
        port = self._stack.enter_context(reserved_port())
        path = self._folder / f"{port}.conf"
        path.write_text(template.format(port=port, upstream=self._upstream, folder=self._folder))
        server = self._start(name, [*command, str(path)], port, True)
        wait_until(lambda: accepts_login(port), name)
        return server

    def _start(self, name: str, command: Sequence[str], port: int, unprivileged: bool) -> Server:
        return self._stack.enter_context(serving(name, command, port, self._folder, unprivileged=unprivileged))
