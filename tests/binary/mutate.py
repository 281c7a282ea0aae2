"""Analyse seeded mutations of a binary: mutate.py BINARY FIRST_SEED COUNT.

It runs as a process of its own, so that a crash is seen, and prints each seed first.
"""

import io
import random
import sys

from rankscope.binary.elf import ElfFile
from rankscope.binary.structure import recover
from rankscope.errors import InputError
from rankscope.libc import memory_file
from rankscope.report.hpcstruct import write_xml
from rankscope.report.structure import json_text


def mutated(image, areas, seed):
    choose = random.Random(seed)
    start, size = choose.choice(areas)
    image = bytearray(image)
    for _ in range(choose.choice([1, 3, 10, 50])):
        at = start + choose.randrange(size)
        width = min(choose.choice([1, 1, 2, 4, 8]), len(image) - at)
        patches = [choose.randbytes(width), bytes(width), b"\xff" * width]
        image[at : at + width] = choose.choice(patches)
    return image


def main(binary, first_seed, count):
    with ElfFile(binary) as elf:
        image = elf.image[:]
        table_size = 64 * len(elf.sections)
        areas = [(0, 512), (len(image) - table_size, table_size)]
        areas += [(s.offset, s.size) for s in elf.sections if s.size > 64]
    for seed in range(first_seed, first_seed + count):
        print(seed, flush=True)
        with memory_file("mutant") as file:
            file.write(mutated(image, areas, seed))
            file.flush()
            try:
                found = recover(f"/proc/self/fd/{file.fileno()}", cache=False)
            except InputError:
                continue
            write_xml(found, io.BytesIO())
            list(json_text(found))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
