"""The arguments of a StableHLO module, read from MLIR's bytecode: https://mlir.llvm.org/docs/BytecodeFormat"""

from __future__ import annotations

from io import BytesIO
from typing import NamedTuple

from jupyter_varshape.graph.values import SavedShape

_MAGIC = b"ML\xefR"
_STRINGS, _ENTRIES, _ENTRY_SIZES, _PROPERTIES = 0, 2, 3, 8  # sections
_DICTIONARY, _STRING, _TENSOR_TYPE = 1, 14, 20  # what an entry starts with
_LONGEST_ATTRIBUTE = 64  # of those that describe a function; the others hold weights


class Module(NamedTuple):
    arguments: list[SavedShape]  # of `main`, with None for one that is no tensor
    texts: list[str]


class _Reader(BytesIO):
    def number(self) -> int:
        """The zeros at the low end of its first byte count the bytes that follow."""
        first = self.read(1)
        if not first[0]:
            return int.from_bytes(self.read(8), "little")
        width = (first[0] & -first[0]).bit_length()
        return int.from_bytes(first + self.read(width - 1), "little") >> width

    def counted(self) -> range:
        return range(self.number())


def _numbers(entry: bytes) -> list[int]:
    reader, found = _Reader(entry), []
    while reader.tell() < len(entry):
        found.append(reader.number())
    return found


def _sections(bytecode: bytes) -> dict[int, _Reader]:
    reader, found = _Reader(bytecode), {}
    reader.seek(bytecode.index(b"\0", len(_MAGIC) + 1) + 1)  # past the version and the producer's name
    while head := reader.read(1):
        length = reader.number()
        if head[0] & 0x80:
            alignment = reader.number()
            reader.read(-reader.tell() % alignment)
        found[head[0] & 0x7F] = _Reader(reader.read(length))
    return found


def _read(bytecode: bytes) -> Module:
    sections = _sections(bytecode)
    strings, sizes = sections[_STRINGS], sections[_ENTRY_SIZES]
    lengths = [strings.number() for _ in strings.counted()]
    texts = [strings.read(length)[:-1].decode(errors="replace") for length in reversed(lengths)]

    attributes, types = sizes.number(), sizes.number()
    entries: list[bytes] = []
    while len(entries) < attributes + types:
        sizes.number()  # the dialect
        entries += [sections[_ENTRIES].read(sizes.number() >> 1) for _ in sizes.counted()]
    short = [_numbers(each) if len(each) < _LONGEST_ATTRIBUTE else [] for each in entries[:attributes]]

    # A function has five attributes, of which the second is its type and the fourth its name.
    records = [each[3::2] for each in short if each[:2] == [_DICTIONARY, 5]]
    if properties := sections.get(_PROPERTIES):
        records += [_numbers(properties.read(properties.number())) for _ in properties.counted()]
    name = short.index([_STRING, texts.index("main")])
    (main,) = (each for each in records if len(each) == 5 and each[3] == name)
    _, count, *arguments = _numbers(entries[attributes + short[main[1]][1]])
    return Module([_shape(_numbers(entries[attributes + each])) for each in arguments[:count]], texts)


def _shape(numbers: list[int]) -> SavedShape:
    """The lowest bit of a size is its sign, and a negative one is open."""
    if numbers[0] != _TENSOR_TYPE:
        return None
    return tuple(None if size & 1 else size >> 1 for size in numbers[2 : 2 + numbers[1]])


def read_module(bytecode: bytes) -> Module | None:
    """None if it is in another form than those that jax2tf has written."""
    try:
        return _read(bytecode) if bytecode.startswith(_MAGIC) else None
    except (LookupError, ValueError, ArithmeticError):
        return None
