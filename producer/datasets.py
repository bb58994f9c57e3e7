"""Public datasets by name: fetched from pinned sources, checked against their checksums, and cached."""

import shutil
import tarfile
import tomllib
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from slotstream.cli.output import err
from slotstream.errors import SlotstreamError

NAMED = tomllib.loads(files("producer").joinpath("datasets.toml").read_text())
HOST = "https://raw.githubusercontent.com"


def locate(name: str, data: str | None) -> Path:
    """Its folder of splits, or its one file that holds them all."""
    folder = Path(data, name) if data else _fetch(name)
    first, *others = NAMED[name]["sha256"]
    return folder if others else folder / first


def _fetch(name: str) -> Path:
    import pooch

    dataset, folder = NAMED[name], Path(pooch.os_cache("slotstream"), "datasets", name)
    archive = dataset.get("archive")
    address = f"{archive}#" if archive else f"{HOST}/{dataset['repository']}/{dataset['commit']}/"
    if not folder.exists():
        origin = archive or dataset["repository"]
        err.print(f"Downloading {name} ({dataset['credit']}) from {origin} to {folder}.")
    pooch.get_logger().setLevel("WARNING")
    urls = {file: f"{address}{dataset['path']}/{file}" for file in dataset["sha256"]}
    cache = pooch.create(folder, "", registry=dataset["sha256"], urls=urls)
    try:
        for file in urls:
            cache.fetch(file, downloader=_download_member if archive else None)
    except (OSError, ValueError, KeyError, EOFError, tarfile.TarError) as error:
        raise SlotstreamError(
            f"cannot download {name}: {error}\n"
            f"Offline, name a folder that holds {name}/ in --data or SLOTSTREAM_DATA."
        ) from error
    return folder


def _download_member(address: str, target: str, cache: Any) -> None:
    """From `ARCHIVE#MEMBER`. Only the member is kept, and the checksum is its own."""
    import pooch

    archive, _, member = address.partition("#")
    with TemporaryFile() as packed:
        pooch.HTTPDownloader()(archive, packed, cache)
        packed.seek(0)
        with tarfile.open(fileobj=packed) as tar, Path(target).open("wb") as unpacked:
            if content := tar.extractfile(member):
                shutil.copyfileobj(content, unpacked)
