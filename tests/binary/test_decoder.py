"""Instructions and their operands, against the assembler's input."""

import pytest
from binary.building import from_source

from rankscope.binary import x86_64
from rankscope.binary.elf import ElfFile
from rankscope.binary.instruction import Immediate, Memory, Register
from rankscope.binary.symbolise import Symboliser


def assemble(folder, lines, compiler="gcc"):
    body = "\n".join(lines)
    source = f".text\n.globl f\n.type f, %function\nf:\n{body}\n.size f, .-f\n"
    source += '.section .note.GNU-stack, ""\n'
    return ElfFile(from_source(folder, source, compiler=compiler, name="f.s"))


def decode(folder, lines, compiler="gcc"):
    with assemble(folder, lines, compiler) as elf:
        symboliser = Symboliser(elf)
        _, start, size, _ = symboliser.symbols.find("f")
        return list(symboliser.decoder.instructions(start, start + size))


def test_x86_operands(tmp_path):
    lines = ["mov $7, %r8d", "mov -8(%rbp,%rcx,4), %esi", "lea 16(%rip), %rdi"]
    lines += ["mov %fs:40, %rax", "cltq", "notrack jmp *%rax"]
    immediate, indexed, relative, local, widen, jump = decode(tmp_path, lines)
    assert immediate.operands == (Register("r8", 4), Immediate(7))
    assert immediate.written == {"r8"}
    assert indexed.operands == (Register("rsi", 4), Memory("rbp", "rcx", 4, -8, 4))
    assert relative.operands[1] == Memory(None, None, 1, local.address + 16, 0)
    assert local.operands[1] == Memory("fs", None, 1, 40, 8)
    assert widen.written == {"rax"}
    assert (jump.flow, jump.operands) == ("jump", (Register("rax"),))


def test_aarch64_operands(tmp_path):
    lines = [
        "ldrh w1, [x2, w3, uxtw #1]",
        "add x1, x4, w1, sxth #2",
        "ldr x0, [sp, 24]",
    ]
    load, add, reload, branch = decode(
        tmp_path, [*lines, "b.hi ."], "aarch64-linux-gnu-gcc"
    )
    assert load.operands == (Register("x1", 4), Memory("x2", "x3", 2, 0, 2))
    assert add.operands[2] == Register("x1", 2, 2, True)
    assert (reload.operands[1], reload.written) == (
        Memory("sp", None, 1, 24, 8),
        {"x0"},
    )
    assert (branch.flow, branch.operands) == ("branch", (Immediate(branch.address),))


@pytest.mark.parametrize(
    "line",
    [
        "vaddph %zmm1, %zmm2, %zmm3",
        "vfmadd231ph 4096(%rip), %zmm2, %zmm3",
        "vpternlogd $1, 1(%rax,%rbx), %zmm2, %zmm3",
        "vcmpps $1, 300(,%rbx,8), %ymm2, %ymm3",
        "kmovd %k1, %eax",
    ],
)
def test_the_size_of_a_vector_instruction_needs_no_table(tmp_path, line):
    with assemble(tmp_path, [line]) as elf:
        _, start, size, _ = Symboliser(elf).symbols.find("f")
        assert x86_64.unknown_size(elf.read(start, 15)) == size
