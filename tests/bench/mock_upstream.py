"""A stand-in for PostgreSQL that holds any number of connections: it lets everyone in, and every statement succeeds
with no rows. Usage: mock_upstream.py PORT"""

import asyncio
import contextlib
import struct
import sys

from wire import message

PARAMETERS = {
    "server_version": "17.0",
    "server_encoding": "UTF8",
    "client_encoding": "UTF8",
    "standard_conforming_strings": "on",
    "integer_datetimes": "on",
    "DateStyle": "ISO, MDY",
    "TimeZone": "UTC",
    "session_authorization": "postgres",
    "in_hot_standby": "off",
    "default_transaction_read_only": "off",
}
READY = message(b"Z", b"I")
DONE = message(b"C", b"SELECT 0\0")
GREETING = (
    message(b"R", bytes(4))
    + b"".join(message(b"S", f"{name}\0{value}\0".encode()) for name, value in PARAMETERS.items())
)
REPLIES = {
    b"Q": DONE + READY,
    b"P": message(b"1"),
    b"B": message(b"2"),
    b"C": message(b"3"),
    b"D": message(b"n"),
    b"E": DONE,
    b"S": READY,
}


async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    async def skip_body() -> None:
        await reader.readexactly(int.from_bytes(await reader.readexactly(4), "big") - 4)

    backend_pid = writer.get_extra_info("socket").fileno()
    with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        await skip_body()
        writer.write(GREETING + message(b"K", struct.pack("!II", backend_pid, 0)) + READY)
        while kind := await reader.read(1):
            await skip_body()
            writer.write(REPLIES.get(kind, b""))


async def serve(port: int) -> None:
    server = await asyncio.start_server(converse, "127.0.0.1", port)
    await server.serve_forever()


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(serve(int(sys.argv[1])))
