"""A folder or bucket that one daemon writes and any number of replicas read.

Each file is named by its SHA-256. `current.json` is written last, and lists those of the served version.
"""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import fsspec
from pydantic import BaseModel, StringConstraints, ValidationError

from slotstream.errors import SlotstreamError

FORMAT = 1
_HASH = "[0-9a-f]{64}"
Hash = Annotated[str, StringConstraints(pattern=f"^{_HASH}$")]
FileName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]


class _Versioned(BaseModel):
    format: int = FORMAT


class Manifest(_Versioned):
    origin: str
    """Tells one state folder from another."""
    version: int
    checkpoint: Hash
    encoder: dict[FileName, Hash]
    lists: dict[FileName, Hash] = {}
    status: dict[str, Any]
    history: list[dict[str, Any]]

    @property
    def hashes(self) -> set[str]:
        return {self.checkpoint, *self.encoder.values(), *self.lists.values()}


def hash_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Location:
    def __init__(self, url: str) -> None:
        if urlsplit(url).password:
            raise SlotstreamError("a shared location is shown in logs; give its password in the environment")
        self.url = url if "://" in url else str(Path(url).expanduser().resolve())
        try:
            self._files, self._root = fsspec.url_to_fs(self.url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            hint = "; for S3, install slotstream with the `s3` extra" * url.startswith("s3")
            raise SlotstreamError(f"cannot use {url}: {error}{hint}") from error

    def manifest(self) -> Manifest | None:
        with self._explaining_errors():
            try:
                # Without a start, s3fs first asks for the size, which doubles the requests.
                content = self._files.cat_file(f"{self._root}/current.json", start=0)
            except FileNotFoundError:
                return None
        try:
            if (found := _Versioned.model_validate_json(content).format) > FORMAT:
                raise SlotstreamError(f"{self.url} has format {found}, from a newer slotstream; upgrade")
            return Manifest.model_validate_json(content)
        except ValidationError as error:
            raise SlotstreamError(f"{self.url}/current.json is damaged, or is not slotstream's") from error

    def point_at(self, manifest: Manifest) -> None:
        with self._explaining_errors():
            self._files.pipe_file(f"{self._root}/current.partial", manifest.model_dump_json().encode())
            self._files.mv(f"{self._root}/current.partial", f"{self._root}/current.json")

    def sizes(self) -> dict[str, int]:
        """Of the files that are there, whole or not."""
        with self._explaining_errors():
            found = self._files.find(self._path(""), detail=True)
        names = {path.rpartition("/")[2]: about["size"] for path, about in found.items()}
        return {name: size for name, size in names.items() if re.fullmatch(_HASH, name)}

    def upload(self, file: Path, name: str) -> None:
        with self._explaining_errors():
            if "file" in self._files.protocol:  # An object store has no folders, and would make a bucket.
                self._files.makedirs(self._path(""), exist_ok=True)
            self._files.put_file(str(file), self._path(name))

    def download(self, name: str, file: Path) -> None:
        """`file` appears only if it is whole."""
        partial = file.with_name(f".{file.name}.partial")
        with self._explaining_errors():
            self._files.get_file(self._path(name), str(partial))
        if hash_of(partial) != name:
            raise SlotstreamError(f"{self.url}/files/{name} is not what was published")
        partial.replace(file)

    def remove(self, name: str) -> None:
        with self._explaining_errors():
            self._files.rm_file(self._path(name))

    def _path(self, name: str) -> str:
        return f"{self._root}/files/{name}"

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each of fsspec's back ends raises its own.
            raise SlotstreamError(f"cannot use {self.url}: {type(error).__name__}: {error}") from error
