"""A lean HTTP client that sends on a schedule, whether or not the answers keep up."""

import asyncio
import gc
import json
import time
from collections import deque

CONNECTIONS = 64
LAST_WAIT = 1.0  # Seconds after the last request is due. What is unanswered by then is an error.


def message(path, fields):
    body = json.dumps(fields).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


class Load:
    """A request that finds every connection busy waits its turn, and the wait counts."""

    def __init__(self, messages, rate, count):
        self.messages, self.rate, self.count = messages, rate, count
        self.idle, self.due, self.answers = deque(), deque(), {}
        self.start, self.finished = 0.0, asyncio.Event()

    async def run(self, port):
        loop = asyncio.get_running_loop()
        for _ in range(min(CONNECTIONS, self.count)):
            await loop.create_connection(lambda: Connection(self), "127.0.0.1", port)
        connections = list(self.idle)
        await asyncio.sleep(0.05)  # For the server to accept them.
        self.start = time.perf_counter()
        for number in range(self.count):
            if (early := self.start + number / self.rate - time.perf_counter()) > 0:
                await asyncio.sleep(early)
            self.due.append(number)
            self.send()
        await asyncio.wait([asyncio.ensure_future(self.finished.wait())], timeout=LAST_WAIT)
        for connection in connections:
            connection.transport.abort()

    def send(self):
        while self.idle and self.due:
            connection = self.idle.popleft()
            connection.number = self.due.popleft()
            connection.transport.write(self.messages[connection.number % len(self.messages)])

    def answered(self, connection, body):
        self.answers[connection.number] = (
            time.perf_counter() - self.start - connection.number / self.rate,
            body,
        )
        self.idle.append(connection)
        self.send()
        if len(self.answers) == self.count:
            self.finished.set()


class Connection(asyncio.Protocol):
    def __init__(self, load):
        self.load, self.received = load, b""

    def connection_made(self, transport):
        self.transport = transport
        self.load.idle.append(self)

    def data_received(self, data):
        self.received += data
        head, ended, body = self.received.partition(b"\r\n\r\n")
        if ended and len(body) == int(head.partition(b"content-length: ")[2].partition(b"\r")[0]):
            self.received = b""
            self.load.answered(self, body)


def offer(port, messages, rate, count):
    """Send `count` of the messages in turn to a port of this machine, at `rate` a second.

    Gives, by request number, the seconds from when it was due to its answer, and that answer's body.
    """
    load = Load(messages, rate, count)
    gc.disable()
    try:
        asyncio.run(load.run(port))
    finally:
        gc.enable()
    return load.answers
