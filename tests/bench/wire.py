"""Just enough of PostgreSQL's protocol to send simple queries, one at a time or in a stream."""

import socket
import struct
from collections.abc import Sequence

from processes import PATIENCE_SECONDS, Failure

PROTOCOL_3_0 = 3 << 16
# Few enough that their answers fit into the socket buffers while the client is still sending.
STATEMENTS_IN_FLIGHT = 200


def message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + struct.pack("!I", len(body) + 4) + body


class Connection:
    def __init__(self, port: int, database: str = "postgres") -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), timeout=PATIENCE_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self._socket.makefile("rb")
        parameters = f"user\0postgres\0database\0{database}\0\0".encode()
        self._socket.sendall(message(b"", struct.pack("!I", PROTOCOL_3_0) + parameters))
        self._read_answer()

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self._replies.close()
        self._socket.close()

    def run(self, sql: str) -> str:
        """Gives the first value of the last row, or the command tag if there is no row."""
        return self.stream([sql])

    def stream(self, statements: Sequence[str]) -> str:
        """Sends each as a query of its own, without waiting in between."""
        answer = ""
        for start in range(0, len(statements), STATEMENTS_IN_FLIGHT):
            batch = statements[start : start + STATEMENTS_IN_FLIGHT]
            self._socket.sendall(b"".join(message(b"Q", sql.encode() + b"\0") for sql in batch))
            for _ in batch:
                answer = self._read_answer()
        return answer

    def _read_answer(self) -> str:
        answer, row = b"", b""
        while len(header := self._replies.read(5)) == 5:
            kind, body = header[:1], self._replies.read(int.from_bytes(header[1:], "big") - 4)
            if kind == b"E":
                raise Failure(body.partition(b"\0M")[2].partition(b"\0")[0].decode(errors="replace"))
            if kind == b"D":
                row = body
            elif kind == b"C":
                answer, row = first_value(row) if row else body[:-1], b""
            elif kind == b"Z":
                return answer.decode()
        raise Failure("the connection was closed")


def first_value(row: bytes) -> bytes:
    return row[6 : 6 + int.from_bytes(row[2:6], "big", signed=True)]
