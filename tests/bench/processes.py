"""Child processes that die with the benchmark, and what the kernel knows about them."""

import contextlib
import os
import pwd
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

PATIENCE_SECONDS = 120


class Failure(Exception):
    """A load did not run, or its books do not balance."""


def wait_until(condition: Callable[[], bool], awaited: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(f"waited in vain for {awaited}")
        time.sleep(0.01)


def bind_loopback(port: int) -> socket.socket:
    """Sockets with SO_REUSEADDR share a port until one of them listens, so a bound one reserves it for a server."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        holder.bind(("127.0.0.1", port))
    except OSError:
        holder.close()
        raise
    return holder


@contextlib.contextmanager
def reserved_port() -> Iterator[int]:
    with bind_loopback(0) as holder:
        yield int(holder.getsockname()[1])


def is_listening(port: int) -> bool:
    try:
        bind_loopback(port).close()
    except OSError:
        return True
    return False


def supervised(command: Sequence[str], *, unprivileged: bool = False) -> list[str]:
    """The command, made to end when this process does, and to run as nobody in place of root if asked."""
    user = ["--reuid=nobody", f"--regid={pwd.getpwnam('nobody').pw_gid}", "--clear-groups"]
    return ["setpriv", *(user if unprivileged and os.geteuid() == 0 else []), "--pdeathsig=INT", *command]


def run(command: Sequence[str], *, unprivileged_in: Path | None = None) -> str:
    """Gives the standard output of a command that has to succeed."""
    finished = subprocess.run(
        supervised(command, unprivileged=unprivileged_in is not None),
        cwd=unprivileged_in,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if finished.returncode:
        raise Failure(f"{Path(command[0]).name} failed: {finished.stderr.strip()[:600]}")
    return finished.stdout


def process_cpu_seconds(pid: int) -> float:
    """User and system time of all its threads, to the nanosecond: the clock that clock_getcpuclockid() names."""
    return time.clock_gettime(~pid << 3 | 2)


def children_of(parent: int) -> Iterator[int]:
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_text(errors="replace").rpartition(")")[2].split()[1]) == parent:
                yield int(stat.parent.name)


@dataclass(frozen=True)
class Server:
    name: str
    port: int
    pid: int

    def cpu_seconds(self) -> float:
        return sum(process_cpu_seconds(pid) for pid in (self.pid, *children_of(self.pid)))

    def memory_bytes(self, field: str) -> int:
        """`field` is VmRSS for what is resident now, or VmHWM for the peak."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024


@contextlib.contextmanager
def serving(name: str, command: Sequence[str], port: int, folder: Path, *, unprivileged: bool) -> Iterator[Server]:
    """Runs a server until the block ends. The block begins once it listens."""
    log_path = folder / f"{port}.log"
    with log_path.open("w") as log:
        process = subprocess.Popen(
            supervised(command, unprivileged=unprivileged), cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )

    def check_alive() -> bool:
        if process.poll() is not None:
            raise Failure(f"{name} ended with status {process.returncode}: {log_path.read_text()[-600:]}")
        return True

    try:
        wait_until(lambda: check_alive() and is_listening(port), name)
        yield Server(name, port, process.pid)
        check_alive()
    finally:
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(5)
        process.kill()
        process.wait()
