"""A mock UDP service on loopback."""

import socket
import threading

HEADER_BYTES = 16


def reply_to(request, status=0, body=None):
    header = b"MG\x01\x01" + bytes([status, 0, 0, 0]) + request[8:HEADER_BYTES]
    return header + (request[HEADER_BYTES:] if body is None else body)


def echo(request):
    return [reply_to(request)]


def echo_unless_told(request):
    """Ignores the body `drop`, and is busy for the body `busy`."""
    body = request[HEADER_BYTES:]
    return [] if body == b"drop" else [reply_to(request, status=3 if body == b"busy" else 0)]


def numbered(count, size=8):
    return [number.to_bytes(size, "little") for number in range(count)]


def loopback_socket(host="127.0.0.1"):
    result = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
    result.bind((host, 0))
    return result


class Service:
    """Answers each datagram with the datagrams that `respond` returns for it."""

    def __init__(self, respond, host="127.0.0.1"):
        self.respond = respond
        self.requests = []
        self.client_address = None
        self.socket = loopback_socket(host)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        self.address = self.socket.getsockname()
        self._handled = threading.Condition()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def _serve(self):
        while True:
            request, self.client_address = self.socket.recvfrom(65536)
            if not request:
                return
            for datagram in self.respond(request):
                self.socket.sendto(datagram, self.client_address)
            with self._handled:
                self.requests.append(request)
                self._handled.notify_all()

    def wait_until_handled(self, count):
        with self._handled:
            assert self._handled.wait_for(lambda: len(self.requests) >= count, timeout=60)

    def close(self):
        with loopback_socket(self.address[0]) as waker:
            waker.sendto(b"", self.address)
        self._thread.join()
        self.socket.close()
