"""The x86 instructions of an ELF binary, each with its assembly text."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tunewright.core.errors import InputError

MAGIC = b"\x7fELF"
_BITNESS = {"EM_386": 32, "EM_X86_64": 64}
_LONGEST_INSTRUCTION = 15
_BLOCK_BYTES = 1 << 16


def read_instructions(path: Path) -> Iterator[tuple[str, str]]:
    """The hexadecimal opcode and Intel syntax of each valid instruction in the executable sections."""
    try:
        import iced_x86
        from elftools.common.exceptions import ELFError
        from elftools.elf.constants import SH_FLAGS
        from elftools.elf.elffile import ELFFile
    except ImportError:
        raise InputError(
            "reading a binary needs iced-x86 and pyelftools; pip install 'tunewright[elf]'", file=str(path)
        ) from None
    formatter = iced_x86.Formatter(iced_x86.FormatterSyntax.INTEL)
    formatter.hex_prefix, formatter.hex_suffix, formatter.uppercase_hex = "0x", "", False
    formatter.branch_leading_zeros = False
    formatter.rip_relative_addresses = True

    def decode(file: BinaryIO, start: int, end: int, bitness: int) -> Iterator[tuple[str, str]]:
        while start < end:
            file.seek(start)
            block = file.read(min(_BLOCK_BYTES, end - start))
            if not block:
                raise ELFError("a section ends beyond the file")
            # An instruction that the block may have cut off is left to the next block.
            usable = len(block) - (_LONGEST_INSTRUCTION if len(block) == _BLOCK_BYTES else 0)
            decoder = iced_x86.Decoder(bitness, block)
            while (offset := decoder.position) < usable:
                # At its real address, a jump's text would depend on more than its bytes.
                decoder.ip = 0
                instruction = decoder.decode()
                if not instruction.is_invalid:
                    yield block[offset : decoder.position].hex(), formatter.format(instruction)
            start += decoder.position

    try:
        with path.open("rb") as file:
            elf = ELFFile(file)
            if elf["e_machine"] not in _BITNESS:
                raise InputError(
                    f"holds {elf.get_machine_arch()} code; give x86 or x86-64 binaries", file=str(path)
                )
            sections = [
                section
                for section in elf.iter_sections("SHT_PROGBITS")
                if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR and section["sh_size"]
            ]
            if not sections:
                raise InputError("has no section of code; give a program or a library", file=str(path))
            for section in sections:
                start = section["sh_offset"]
                yield from decode(file, start, start + section["sh_size"], _BITNESS[elf["e_machine"]])
    except (ELFError, OSError, OverflowError) as error:
        raise InputError(
            f"cannot be read as an ELF binary ({error}); give a Linux program or library", file=str(path)
        ) from None
