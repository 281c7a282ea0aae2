"""Which ranks of a communicator share a host."""

from collections.abc import Sequence


class Layout:
    """Ranks grouped by host, with hosts in the order of their first ranks."""

    def __init__(self, hosts: Sequence[int]) -> None:
        numbers: dict[int, int] = {}
        self.groups: list[list[int]] = []
        self.places: list[tuple[int, int]] = []  # each rank's group and position in it
        for rank, host in enumerate(hosts):
            number = numbers.setdefault(host, len(numbers))
            if number == len(self.groups):
                self.groups.append([])
            self.places.append((number, len(self.groups[number])))
            self.groups[number].append(rank)
        self.leaders = [group[0] for group in self.groups]
        self.has_two_levels = 1 < len(self.groups) < len(hosts)
