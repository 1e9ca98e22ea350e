"""A zip of named members, written atomically and read without trusting its declared sizes."""

import io
import math
import os
import sys
import zlib
from collections.abc import Mapping
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from numpy.typing import NDArray

from treeforge.data.atomic import FilePath, write_atomically

ARRAY_KINDS = "biufMmSU"
_MAX_EXPANSION, _FREE_BYTES = 64, 1 << 24
_UNIX = 3
_SAMPLE_BYTES = 1 << 16
_WORTHWHILE_RATIO = 0.75  # what shrinks less, such as measured floats, also deflates slowest


def require(condition: object, fault: str) -> None:
    """Raise `ValueError(fault)` unless `condition` holds."""
    if not condition:
        raise ValueError(fault)


def _expands_too_far(archive: ZipFile, packed_size: int) -> bool:
    unpacked_size = sum(member.file_size for member in archive.infolist())
    return unpacked_size > _FREE_BYTES + _MAX_EXPANSION * packed_size


def _as_bytes(content: bytes | NDArray[Any]) -> bytes:
    if isinstance(content, bytes):
        return content
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, np.asarray(content, order="C"), (1, 0), allow_pickle=False)
    return buffer.getvalue()


def _shrinks(data: bytes) -> bool:
    sample = data[:_SAMPLE_BYTES]
    return len(zlib.compress(sample, 1)) < _WORTHWHILE_RATIO * len(sample)


def write_archive(path: FilePath, members: Mapping[str, Any]) -> None:
    """Write bytes as they are and arrays as .npy. Equal members give equal files."""
    with write_atomically(path) as file:
        for may_deflate in (True, False):
            with ZipFile(file, "w") as archive:
                for name, content in members.items():
                    data = _as_bytes(content)
                    method = ZIP_DEFLATED if may_deflate and _shrinks(data) else ZIP_STORED
                    member = ZipInfo(name)
                    member.create_system = _UNIX  # by default, the system that writes
                    archive.writestr(member, data, method, compresslevel=1)
            if not _expands_too_far(archive, file.tell()):
                return
            file.seek(0)  # so repetitive that the reader would take it for a bomb
            file.truncate()


class Archive:
    """Reads members. Memory stays in proportion to the file, and each checksum is verified."""

    def __init__(self, file: BinaryIO) -> None:
        self._zip = ZipFile(file)
        self._size = file.seek(0, os.SEEK_END)
        self._unread = {member.filename: member for member in self._zip.infolist()}
        require(len(self._unread) == len(self._zip.infolist()), "two members have one name")
        is_bomb = _expands_too_far(self._zip, self._size)
        require(not is_bomb, f"it would unpack to over {_MAX_EXPANSION} times its size")

    def read(self, name: str) -> bytes:
        """A member's content. Each is handed out once, so references cannot multiply memory."""
        require(name in self._unread, f"{name} is absent")
        member = self._unread.pop(name)
        require(
            member.compress_type in (ZIP_STORED, ZIP_DEFLATED), f"{name} has a foreign compression"
        )
        is_within = 0 <= member.header_offset <= self._size - member.compress_size
        require(is_within, f"{name} lies outside the file")
        with self._zip.open(member) as stream:
            return stream.read(member.file_size)  # with no size given, a bomb would inflate whole

    def array(self, name: str) -> NDArray[Any]:
        """A .npy member, as a read-only array."""
        data = self.read(name)
        stream = io.BytesIO(data)
        require(np.lib.format.read_magic(stream) == (1, 0), f"{name} is not a version 1 .npy")
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
        is_plain = dtype.kind in ARRAY_KINDS and dtype.itemsize and not is_fortran
        require(is_plain, f"{name} has a forbidden type")
        size = math.prod(shape) * dtype.itemsize
        require(size == len(data) - stream.tell(), f"{name} is not the size that it declares")
        array = np.frombuffer(data, dtype, offset=stream.tell()).reshape(shape)
        if dtype.kind == "U":
            characters = np.frombuffer(data, f"{dtype.byteorder}u4", offset=stream.tell())
            require(characters.max(initial=0) <= sys.maxunicode, f"{name} is not text")
        return array
