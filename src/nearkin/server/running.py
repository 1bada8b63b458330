"""Run the application as this process's whole work."""

import errno
import gc
import signal
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from ipaddress import ip_address
from types import FrameType
from typing import Any

import uvicorn

from nearkin.runtime.errors import InputError
from nearkin.server.guards import LOCAL_HOSTS

# Seconds for the requests in progress, after Ctrl-C and after a supervisor's SIGTERM.
HURRIED_STOP, ORDERLY_STOP = 0.2, 10
SWITCH_SECONDS = 0.0005  # A prediction gives up the GIL often, and by default waits 5 ms to get it back.


class Port:
    """Taken at once, so that a clash shows before the models load, but closed to clients until `serve`."""

    def __init__(self, host: str, number: int) -> None:
        self.host, self.number = host, number
        with self._explained():
            found = socket.getaddrinfo(host, number, type=socket.SOCK_STREAM)
            family, kind, protocol, _, address = min(found, key=lambda each: each[0])  # IPv4 first.
            self.socket = socket.socket(family, kind, protocol)
            if sys.platform != "win32":  # There it would let two servers share a port.
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self.socket.bind(address)
        self.address, self.number = self.socket.getsockname()[:2]
        self.is_local = ip_address(self.address).is_loopback

    @property
    def url(self) -> str:
        return f"http://{f'[{self.address}]' if ':' in self.address else self.address}:{self.number}"

    def hosts(self, allowed: Sequence[str]) -> list[str] | None:
        """The names to answer to. On a network, where they cannot be known, any unless some are listed."""
        return [*LOCAL_HOSTS, self.host, self.address, *allowed] if self.is_local or allowed else None

    def open(self) -> None:
        with self._explained():
            self.socket.listen()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, UnicodeError) as error:
            if getattr(error, "errno", None) == errno.EADDRINUSE:
                raise InputError(
                    f"Port {self.number} is in use. Stop what listens there, or choose another with --port."
                ) from None
            raise InputError(
                f"Cannot listen on {self.host!r}, port {self.number}: {getattr(error, 'strerror', error)}. "
                "Check --host and --port."
            ) from None


class Server(uvicorn.Server):
    def __init__(self, app: Any, port: Port, ready: Callable[[], None]) -> None:
        options: dict[str, Any] = {"access_log": False, "server_header": False, "proxy_headers": False}
        # h11 bounds the size of the headers.
        super().__init__(uvicorn.Config(app, http="h11", ws="none", log_level="error", **options))
        self.port, self.ready = port, ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        self.port.open()
        await super().startup([self.port.socket])
        self.ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        grace: Any = HURRIED_STOP if sig == signal.SIGINT else ORDERLY_STOP
        self.config.timeout_graceful_shutdown = grace
        super().handle_exit(sig, frame)


def serve(app: Any, port: Port, ready: Callable[[], None]) -> None:
    """Answer until a signal ends the process. `ready` is called once clients can connect."""
    server = Server(app, port, ready)
    server.config.load()
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.collect()
    gc.freeze()  # A full collection of all that is loaded would stall every request for a tenth of a second.
    # uvicorn raises the signal again once it has stopped. Python's own handler would then wait for threads.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    server.run()
