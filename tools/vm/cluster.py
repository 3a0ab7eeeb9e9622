# SPDX-License-Identifier: MIT
"""The guests of one run: their output, their network and their control files."""

import re
import socket
from argparse import Namespace
from contextlib import suppress
from functools import partial
from selectors import EVENT_READ, DefaultSelector

from failure import Failure, say
from guest import Guest
from kernel import Kernel
from qemu import CONTROL, OUT, VERDICT, Qemu
from switch import Port, Switch, mac_address

# A writer need not end its word with a newline.
REQUEST = re.compile(r"kill|cut|mend|sync|next|\S+")


def receive(port: socket.socket) -> bytes | None:
    """None if there is nothing yet, and b"" at the end."""
    try:
        return port.recv(1 << 16, socket.MSG_DONTWAIT)
    except BlockingIOError:
        return None
    except ConnectionError:
        return b""


class Cluster:
    def __init__(self, args: Namespace) -> None:
        self.args = args
        self.guests: list[Guest] = []
        self.selector = DefaultSelector()
        self.switches = [Switch(self.selector) for _ in range(args.rails)]

    def boot(self, kernel: Kernel, image: bytes) -> None:
        node = len(self.guests)
        macs = [mac_address(node, rail) for rail in range(self.args.rails)]
        name = f"node{node}: " if self.args.nodes else ""
        prefix = name if self.args.label else "" if self.args.nodes > 1 else None
        guest = Guest(Qemu(kernel, image, macs, self.args), name, prefix)
        self.guests.append(guest)
        for nr, port in guest.qemu.ports.items():
            self.selector.register(port, EVENT_READ, partial(self.serve, guest, nr))
        for rail, cable in enumerate(guest.qemu.cables):
            self.switches[rail].plug(
                macs[rail], Port(cable, partial(self.is_up, guest))
            )

    def run(self) -> None:
        """Until all have finished, or one has died."""
        while not all(guest.finished() for guest in self.guests):
            for key, events in self.selector.select():
                key.data(events)
            if any(guest.gone and not guest.killed for guest in self.guests):
                return

    def stop(self) -> None:
        for guest in self.guests:
            guest.qemu.kill()
        for guest in self.guests:
            for output in guest.outputs.values():
                output.flush()

    def serve(self, guest: Guest, nr: int, _events: int) -> None:
        data = receive(guest.qemu.ports[nr])
        if data is None:
            return
        if not data:
            self.close(guest, nr)
        elif nr == CONTROL:
            self.obey(guest, data)
        elif nr == VERDICT:
            guest.verdict += data
            self.release()
        else:
            guest.outputs[nr].add(data)

    def close(self, guest: Guest, nr: int) -> None:
        self.selector.unregister(guest.qemu.ports.pop(nr))
        guest.gone = not guest.qemu.ports
        if guest.gone and guest.killed:
            guest.outputs[OUT].flush()
            say(f"{guest.name}killed on request")
            self.release()

    def is_up(self, guest: Guest) -> bool:
        """Whether its frames pass, by all that it has asked for so far."""
        if not guest.killed and CONTROL in guest.qemu.ports:
            self.obey(guest, receive(guest.qemu.ports[CONTROL]) or b"")
        return not guest.cut and not guest.killed

    def obey(self, guest: Guest, data: bytes) -> None:
        for word in REQUEST.findall(data.decode(errors="replace")):
            if word == "kill":
                guest.killed = True
                guest.qemu.kill()
                return
            if word in ("cut", "mend"):
                guest.cut = word == "cut"
            elif word in ("sync", "next"):
                guest.waits_in = word
                self.release()
            else:
                raise Failure(f"{guest.name}$VM_CONTROL does not know {word!r}")

    def release(self) -> None:
        """Once all that still run are waiting, answer with how many they are.

        "next" separates programs, and so outlasts "sync": a program that ends
        early on one node does not put the nodes out of step.
        """
        running = [guest for guest in self.guests if guest.running()]
        words = {guest.waits_in for guest in running}
        if None in words:
            return
        word = "sync" if "sync" in words else "next"
        for guest in running:
            if guest.waits_in == word and CONTROL in guest.qemu.ports:
                guest.waits_in = None
                with suppress(ConnectionError):
                    guest.qemu.ports[CONTROL].send(f"{len(running)}\n".encode())
