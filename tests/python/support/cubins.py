"""What a compiled module asks of a GPU, read from its ELF sections."""

import io
import struct
from typing import NamedTuple

import pytest

ELFFile = pytest.importorskip("elftools.elf.elffile").ELFFile

_SIZED_FORMAT = 4
_PARAMETER_BYTES = 0x19  # EIATTR_CBANK_PARAM_SIZE
_REGISTER_COUNT = 0x2F  # EIATTR_REGCOUNT
_RESERVED_SHARED_PREFIX = ".nv.reservedSmem."
_RESERVED_SHARED_BYTES = 1024


class Needs(NamedTuple):
    static_shared_bytes: int
    thread_registers: int
    argument_bytes: int


def _attributes(section):
    """Each has a format, a kind and 16 bits, which are its value or the size of what follows."""
    data, at = section.data(), 0
    while at < len(data):
        form, kind, value = struct.unpack_from("<BBH", data, at)
        at += 4
        if form == _SIZED_FORMAT:
            value, at = data[at : at + value], at + value
        yield kind, value


class Cubin:
    def __init__(self, image):
        self._elf = ELFFile(io.BytesIO(image))
        self._sections = {section.name: section for section in self._elf.iter_sections()}
        self._symbols = list(self._sections[".symtab"].iter_symbols())

    @property
    def architecture(self):
        is_old_format = self._elf["e_ident"]["EI_ABIVERSION"] < 8
        return self._elf["e_flags"] >> (0 if is_old_format else 8) & 0xFF

    @property
    def imports(self):
        """What the driver would have to supply, other than where its shared memory lies."""
        undefined = {symbol.name for symbol in self._symbols if symbol["st_shndx"] == "SHN_UNDEF"}
        return {name for name in undefined if name and not name.startswith(_RESERVED_SHARED_PREFIX)}

    def needs(self, kernel):
        arguments = dict(_attributes(self._sections[f".nv.info.{kernel}"]))[_PARAMETER_BYTES]
        return Needs(self._static_shared_bytes(kernel), self._registers(kernel), arguments)

    def _static_shared_bytes(self, kernel):
        section = self._sections.get(f".nv.shared.{kernel}")
        if section is None:
            return 0
        # From sm_90 on the section starts with the system's share, which the limits leave out.
        return section["sh_size"] - (_RESERVED_SHARED_BYTES if self.architecture >= 90 else 0)

    def _registers(self, kernel):
        counts = (
            struct.unpack("<II", value)
            for kind, value in _attributes(self._sections[".nv.info"])
            if kind == _REGISTER_COUNT
        )
        return next(count for symbol, count in counts if self._symbols[symbol].name == kernel)
