"""A TCP relay on loopback that keeps what the server behind it sends."""

import contextlib
import select
import socket
import socketserver
import threading


class Forwarder(socketserver.BaseRequestHandler):
    def handle(self):
        client = self.request
        with socket.create_connection(self.server.target) as target, contextlib.suppress(OSError):
            for end in client, target:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for source in select.select([client, target], [], [])[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    if source is target:
                        self.server.returned += data
                    (client if source is target else target).sendall(data)


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.port = self.server_address[1]
        self.target = ("127.0.0.1", target_port)
        self.returned = b""
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def drain(self):
        returned, self.returned = self.returned, b""
        return returned

    def close(self):
        self.shutdown()
        self.server_close()
