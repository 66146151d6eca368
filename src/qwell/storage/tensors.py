"""Arrays with a JSON record, in one safetensors file that is written whole or not at all."""

import contextlib
import json
import os
import shutil
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike

from qwell.errors import InputError
from qwell.types import Parameters

FORMAT_VERSION = 4


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary file, which takes the name and mode of `path` once it is on disk."""
    # The scratch folder has a fixed name, so the next write clears what a killed writer left.
    scratch = path.with_name(f".{path.name}.partial")
    temporary = scratch / path.name
    try:
        scratch.mkdir(exist_ok=True)
        yield temporary
        with open(temporary, "rb+") as file:
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary)
        else:
            temporary.chmod(scratch.stat().st_mode & 0o666)  # safetensors ignores the umask
        os.replace(temporary, path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def replace_file(path: Path, write: Callable[[Path], object]) -> None:
    with replacing(path) as temporary:
        write(temporary)


def require_known_version(version: object, path: Path) -> None:
    if not isinstance(version, int) or version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this Qwell reads up to version "
            f"{FORMAT_VERSION}. Upgrade Qwell to open it."
        )


def _checksum(arrays: Mapping[str, np.ndarray], record: str) -> str:
    total = zlib.crc32(record.encode())
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), total)
        total = zlib.crc32(array, total)  # type: ignore[arg-type]
    return f"{total:08x}"


def write(
    path: Path,
    kind: str,
    arrays: Mapping[str, ArrayLike],
    record: Mapping[str, object],
    writing: Callable[[Path], contextlib.AbstractContextManager[Path]] = replacing,
) -> None:
    dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps(record)
    metadata = {"format": f"qwell-{kind}", "format_version": str(FORMAT_VERSION)}
    metadata |= {"record": text, "crc32": _checksum(dense, text)}
    try:
        with writing(path) as file:
            safetensors.numpy.save_file(dense, file, metadata)
    except safetensors.SafetensorError as error:
        raise OSError(f"Cannot write {path}: {error}") from error


def _damaged(path: Path, kind: str, cause: object) -> InputError:
    return InputError(
        f"The {kind} file {path} is damaged ({cause}). Restore it from a copy, or train again."
    )


@contextlib.contextmanager
def _opened(path: Path, kind: str) -> Iterator[Any]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != f"qwell-{kind}":
                raise InputError(f"{path} is not a Qwell {kind} file. Name one that Qwell saved.")
            version = metadata.get("format_version", "")
            require_known_version(int(version) if version.isdecimal() else version, path)
            yield file
    except FileNotFoundError:
        raise InputError(f"There is no {kind} at {path}. Check the path.") from None
    except (safetensors.SafetensorError, OSError, TypeError, json.JSONDecodeError) as error:
        raise _damaged(path, kind, error) from error


def read_record(path: Path, kind: str) -> dict[str, Any]:
    """The record alone, which is quick however large the arrays. Its checksum is not tested."""
    with _opened(path, kind) as file:
        return json.loads(file.metadata().get("record"))


def read(path: Path, kind: str) -> tuple[Parameters, dict[str, Any]]:
    with _opened(path, kind) as file:
        metadata = file.metadata()
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if metadata.get("crc32") != _checksum(arrays, metadata.get("record", "")):
        raise _damaged(path, kind, "its checksum does not match")
    return arrays, json.loads(metadata["record"])
