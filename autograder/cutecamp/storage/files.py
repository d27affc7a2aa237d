"""Versioned JSON files, written so that a crash leaves either the old file or the new."""

import json
import os
import threading
from pathlib import Path
from typing import Any

from cutecamp.errors import InputError


class Damaged(InputError):
    def __init__(self, path: Path, cause: Exception) -> None:
        super().__init__(
            f"{path} is damaged ({cause}). It holds none of your answers: delete it and try again."
        )


def write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}.tmp")
    try:
        temporary.write_bytes(data)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: Path, version: int, data: dict[str, Any]) -> None:
    text = json.dumps({**data, "version": version}, indent=1, sort_keys=True, ensure_ascii=False)
    write_atomically(path, f"{text}\n".encode())


def read_json(path: Path, version: int, key: str) -> dict[str, Any]:
    """The dictionary under `key`, or an empty one if there is no file.

    A damaged file, or one from a later release, is an error, so that nothing overwrites it.
    """
    try:
        data = json.loads(path.read_bytes())
        if data["version"] > version:
            raise InputError(f"{path} is from a newer cutecamp. Upgrade to read it.")
        return dict(data[key])
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise Damaged(path, error) from None
