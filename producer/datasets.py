"""Public datasets by name: fetched from pinned commits, checked against their checksums, and cached."""

import tomllib
from importlib.resources import files
from pathlib import Path

from slotstream.cli.output import err
from slotstream.errors import SlotstreamError

NAMED = tomllib.loads(files("producer").joinpath("datasets.toml").read_text())
HOST = "https://raw.githubusercontent.com"


def fetch(name: str) -> Path:
    import pooch

    dataset, folder = NAMED[name], Path(pooch.os_cache("slotstream"), "datasets", name)
    address = "/".join([HOST, dataset["repository"], dataset["commit"], dataset["path"], ""])
    if not folder.exists():
        err.print(f"Downloading {name} ({dataset['credit']}) from {dataset['repository']} to {folder}.")
    pooch.get_logger().setLevel("WARNING")
    cache = pooch.create(folder, address, registry=dataset["sha256"])
    try:
        for file in dataset["sha256"]:
            cache.fetch(file)
    except (OSError, ValueError) as error:
        raise SlotstreamError(
            f"cannot download {name}: {error}\n"
            f"Offline, name a folder that holds {name}/ in --data or SLOTSTREAM_DATA."
        ) from error
    return folder
