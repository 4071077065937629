"""A loopback relay in front of a test's own server, which can lose the reply to a write, delay one, or fall silent."""

import queue
import re
import select
import socket
import threading
import time
from contextlib import suppress


class Relay:
    def __init__(self, server_port, write=b'"originator_id"'):
        """`write` is what marks a request as one whose reply may be dropped."""
        self._server_port, self.write = server_port, write
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._armed, self._holding, self._held = threading.Semaphore(0), threading.Semaphore(0), queue.Queue()
        self.dropped = self.swallowed = 0
        self._clients, self._silenced = [], set()
        self.all_silent = False

    def route(self, url):
        return url.replace(f":{self._server_port}/", f":{self._listener.getsockname()[1]}/")

    def drop_next_append_reply(self):
        self._armed.release()

    def is_write(self, data):
        return self.write in data and b"gate/watch" not in data  # The server holds a watch, so its reply is slow.

    def drops(self, data):
        return self.is_write(data) and self._armed.acquire(blocking=False)

    def hold_next_request(self):
        """Keep the next HTTP request from the server, and cut its client off."""
        self._holding.release()

    def deliver_held(self, after=0):
        """Whether one was held, and the server has answered it."""
        with suppress(queue.Empty, OSError):
            request = self._held.get(timeout=20)
            time.sleep(after)
            with socket.create_connection(("127.0.0.1", self._server_port), timeout=20) as server:
                server.sendall(request)
                return bool(server.recv(1))
        return False

    def silence(self):
        """The connections that are open stay open, and pass nothing more. New ones work, unless `all_silent`."""
        self._silenced.update(self._clients)

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=self._listener.accept()[:1], daemon=True).start()

    def _relay(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._server_port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            doomed = False
            self._clients.append(client)
            while data := (source := select.select([client, server], [], [])[0][0]).recv(65536):
                if self.all_silent or client in self._silenced:
                    self.swallowed += 1
                elif source is client and self.is_write(data) and self._holding.acquire(blocking=False):
                    self._held.put(_with_body(data, client))
                    return
                elif source is client:
                    doomed = doomed or self.drops(data)
                    server.sendall(data)
                elif doomed:
                    self.dropped += 1
                    return
                else:
                    client.sendall(data)


def _with_body(start, client):
    head, _, body = start.partition(b"\r\n\r\n")
    length = int(re.search(rb"Content-Length: (\d+)", head)[1])
    return start if len(body) == length else start + client.recv(length - len(body), socket.MSG_WAITALL)
