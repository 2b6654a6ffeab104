"""Guest images: building C, reading ELF and a.out, symbols, source lines, disassembly."""
