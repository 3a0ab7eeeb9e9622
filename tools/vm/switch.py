# SPDX-License-Identifier: MIT
"""An Ethernet switch between guests, with no way to the host's network."""

import socket
from collections.abc import Callable
from functools import partial
from selectors import EVENT_READ, EVENT_WRITE, BaseSelector

HEADER = 4  # QEMU sends each frame after its length, in network order
QUEUE_LIMIT = 64 << 20  # bytes for one guest; only beyond this are frames lost


def mac_address(node: int, rail: int) -> bytes:
    return bytes((0x52, 0x54, 0, 0x77, rail, node + 1))


class Port:
    def __init__(self, cable: socket.socket, is_up: Callable[[], bool]) -> None:
        self.cable, self.is_up = cable, is_up
        self.partial_frame = b""
        self.queue = bytearray()

    def frames(self, data: bytes) -> list[bytes]:
        """The frames that data completes, each with its header."""
        data = self.partial_frame + data
        frames: list[bytes] = []
        start = 0
        while True:
            end = start + HEADER + int.from_bytes(data[start : start + HEADER], "big")
            if end > len(data):
                self.partial_frame = data[start:]
                return frames
            frames.append(data[start:end])
            start = end


class Switch:
    """The selector's owner calls each key's data with the events that came."""

    def __init__(self, selector: BaseSelector) -> None:
        self.selector = selector
        self.ports: dict[bytes, Port] = {}

    def plug(self, mac: bytes, port: Port) -> None:
        port.cable.setblocking(False)
        self.ports[mac] = port
        self.selector.register(port.cable, EVENT_READ, partial(self.serve, mac))

    def serve(self, mac: bytes, events: int) -> None:
        port = self.ports[mac]
        if events & EVENT_READ:
            try:
                data = port.cable.recv(1 << 18)
            except ConnectionError:
                data = b""
            if not data:
                self.selector.unregister(self.ports.pop(mac).cable)
                return
            self.forward(port, port.frames(data))
        for each in self.ports.values():
            if each.queue:
                self.send(each)

    def forward(self, source: Port, frames: list[bytes]) -> None:
        # Asked after reading, so that a cut holds for all that was sent after it.
        if not frames or not source.is_up():
            return
        others = {
            mac: port
            for mac, port in self.ports.items()
            if port is not source and port.is_up()
        }
        for frame in frames:
            to = frame[HEADER : HEADER + 6]
            for mac, port in others.items():
                wanted = to == mac or to not in self.ports
                if wanted and len(port.queue) < QUEUE_LIMIT:
                    port.queue += frame

    def send(self, port: Port) -> None:
        try:
            del port.queue[: port.cable.send(port.queue)]
        except BlockingIOError:
            pass
        except ConnectionError:
            port.queue.clear()
        events = EVENT_READ | (EVENT_WRITE if port.queue else 0)
        self.selector.modify(port.cable, events, self.selector.get_key(port.cable).data)
