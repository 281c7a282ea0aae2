"""The analysis that recovers arguments ends cleanly on any instructions at all."""

from binary.building import library
from binary.mutate import mutated

from rankscope.binary.dataflow import Procedure
from rankscope.binary.elf import ElfFile
from rankscope.binary.structure import Analyser


def analysed_calls(elf):
    analyser = Analyser(elf)
    decoder = analyser.symboliser.decoder
    for entry in analyser.layout.entries():
        blocks = analyser.blocks(entry)
        procedure = Procedure(decoder, entry, blocks)
        for start, end, _ in blocks:
            for each in decoder.instructions(start, end):
                if each.flow == "call":
                    yield procedure.call_before(each.address + each.size)


def test_mutated_code_is_analysed_to_the_end():
    with ElfFile(library("control.c")) as elf:
        image, text = elf.image[:], elf.section(".text")
    for seed in range(40):
        mutant = mutated(image, [(text.offset, text.size)], seed)
        with ElfFile.from_bytes("mutant", bytes(mutant)) as elf:
            assert any(list(analysed_calls(elf))), seed
