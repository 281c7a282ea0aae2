"""What a binary says about its code: ELF, DWARF, names, control flow and loops."""
