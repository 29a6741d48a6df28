"""A pool that waits while PostgreSQL is busy, refuses at once while it is down, and lends no dead connection.

psycopg's own waits out its timeout in both cases, backs off for minutes, and checks a connection only
at the price of a round trip for every loan.
"""

import select
import time
from contextlib import suppress
from typing import Any

from psycopg import Connection, OperationalError
from psycopg_pool import ConnectionPool

# A server that ends says so on the socket. One whose host vanished does not, and is found by asking.
_TRUSTED_SECONDS = 1
_SERVER_IS_FULL = ("too many", "connection slots")  # a failed connection has no SQLSTATE


class _Connection(Connection[Any]):
    returned_at = 0.0


class Pool(ConnectionPool[_Connection]):
    def __init__(self, **options: Any) -> None:
        self._failure = ""
        # With no retries in the background, the next request tries again, and so finds the server at once.
        super().__init__(connection_class=_Connection, open=False, reconnect_timeout=0, **options)

    def getconn(self, timeout: float | None = None) -> _Connection:
        while not self._works(connection := super().getconn(timeout)):
            connection.close()
            self.putconn(connection)
        return connection

    def putconn(self, conn: _Connection) -> None:
        conn.returned_at = time.monotonic()
        super().putconn(conn)

    def reconnect_failed(self) -> None:
        """Turn away those who wait, unless a connection that we hold will come free for them."""
        with self._lock:
            if self._nconns and any(words in self._failure for words in _SERVER_IS_FULL):
                return
            waiting = list(self._waiting)
            self._waiting.clear()
        for client in waiting:
            client.fail(OperationalError(self._failure))

    def _connect(self, timeout: float | None = None) -> _Connection:
        try:
            return super()._connect(timeout)
        except OperationalError as error:
            self._failure = str(error)
            raise

    def _works(self, connection: _Connection) -> bool:
        with suppress(OperationalError):
            poller = select.poll()
            poller.register(connection, select.POLLIN)
            if time.monotonic() > connection.returned_at + _TRUSTED_SECONDS or poller.poll(0):
                self.check_connection(connection)
            return True
        return False
