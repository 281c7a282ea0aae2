# cython: cdivision=True, infer_types=True
"""Count a replay's messages by pair of ranks, and by link."""

from array import array

import cython

from rankscope.platform.model import Platform
from rankscope.sim.matching import Request
from rankscope.sim.process import Process

MAX_SIDE = cython.declare(cython.int, 128)  # of the matrix; more ranks share cells
KEPT_ROUTES = cython.declare(cython.int, 1 << 18)


@cython.no_gc
@cython.cclass
class Load:
    """What a route or a link has carried. ``work`` is in bytes at full bandwidth."""

    def __init__(self) -> None:
        self.size = self.work = 0.0
        self.routes = self.source = self.target = 0


class Traffic:
    def __init__(self, platform: Platform, size: cython.int) -> None:
        self.platform = platform
        self.ranks_per_cell = (size + MAX_SIDE - 1) // MAX_SIDE
        self.side = (size + self.ranks_per_cell - 1) // self.ranks_per_cell
        self.storage = array("d", bytes(16 * self.side * self.side))  # bytes, messages
        address: cython.size_t = self.storage.buffer_info()[0]
        self.matrix = cython.cast(cython.pointer[cython.double], address)
        self.routes: dict[object, Load] = {}
        self.links: dict[int, Load] = {}
        self.buffered_sends = 0

    def add(self, send: Request) -> cython.void:
        sender = cython.cast(Process, send.owner)
        source, target = sender.rank, sender.peers[send.peer]
        row: cython.int = source.number
        column: cython.int = target.number
        cell = row // self.ranks_per_cell * self.side + column // self.ranks_per_cell
        if cell >= self.side * self.side:
            raise ValueError("the replay has more ranks than the matrix")
        self.matrix[2 * cell] += send.size
        self.matrix[2 * cell + 1] += 1
        self.buffered_sends += send.is_detached and sender.completion is None

        load: Load | None = self.routes.get(send.route)
        if load is None:
            if len(self.routes) == KEPT_ROUTES:
                self.spread_over_links()
            load = self.routes[send.route] = Load()
            load.source, load.target = source.node.host, target.node.host
        load.size += send.size
        load.work += send.work

    def spread_over_links(self) -> cython.void:
        route = self.platform.route
        for carried in self.routes.values():
            for link in route(carried.source, carried.target):
                load: Load | None = self.links.get(link)
                if load is None:
                    load = self.links[link] = Load()
                load.size += carried.size
                load.work += carried.work
                load.routes += 1
        self.routes.clear()

    def link_loads(self) -> dict[int, Load]:
        self.spread_over_links()
        return self.links

    def cells(self) -> list[tuple[int, int, int, int]]:
        """Return first sender, first receiver, bytes and messages of each used cell."""
        step = self.ranks_per_cell
        return [
            (
                cell // self.side * step,
                cell % self.side * step,
                int(self.matrix[2 * cell]),
                int(self.matrix[2 * cell + 1]),
            )
            for cell in range(self.side * self.side)
            if self.matrix[2 * cell + 1]
        ]
