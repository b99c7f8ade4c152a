"""Downloads. Each file is fetched once for the machine, checked, and then read in place."""

import os
import shutil
import zipfile
from pathlib import Path
from typing import BinaryIO, cast
from urllib.parse import unquote, urlsplit

from platformdirs import user_cache_path

from vqa_pipeline.errors import InputError
from vqa_pipeline.io.files import locked, read_json, write_json
from vqa_pipeline.io.hashing import hash_file, hash_of
from vqa_pipeline.io.limits import archive_faults_as, require_modest_zip

PLAIN_BYTES = {"Accept-Encoding": "identity"}


def cache_folder() -> Path:
    return Path(os.environ.get("VQA_CACHE") or user_cache_path("vqa-pipeline")).expanduser()


def place_of(url: str) -> Path:
    """Where a download is kept, and so where a copy can be put by hand."""
    address = urlsplit(url)
    *folders, name = (
        part for part in f"host/{unquote(address.path)}".split("/") if part.strip(".")
    )
    query = [hash_of(address.query)[:8]] if address.query else []
    return cache_folder().joinpath(address.hostname or "", *folders[1:], *query, name)


def fetch(url: str, sha256: str | None, parameter: str) -> Path:
    path = place_of(url)
    if not _is_checked(path, sha256):
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(Path(f"{path}.lock"), f"another download of {path.name}"):
            if not path.exists():
                _check(_download(url, path, parameter), path, sha256, parameter)
            elif not _is_checked(path, sha256):
                _check(path, path, sha256, parameter)
    return path


def _record_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.checked.json")


def _describe(path: Path, sha256: str) -> dict[str, object]:
    return {"sha256": sha256, "bytes": path.stat().st_size, "modified": path.stat().st_mtime_ns}


def _is_checked(path: Path, sha256: str | None) -> bool:
    if not (path.exists() and _record_of(path).exists()):
        return False
    record = read_json(_record_of(path), dict)
    return record == _describe(path, sha256 or record["sha256"])


def _download(url: str, path: Path, parameter: str) -> Path:
    from huggingface_hub import get_session
    from huggingface_hub.file_download import http_get

    try:
        with get_session().stream("GET", url, headers=PLAIN_BYTES, timeout=60) as response:
            if not response.is_success:
                raise OSError(f"HTTP {response.status_code}")
            if response.headers.get("Content-Type", "").startswith("text/html"):
                raise OSError("the server sent a web page")
            size = int(response.headers.get("Content-Length", 0))
            version = [size, *map(response.headers.get, ("ETag", "Last-Modified"))]
        # Named by the server's version of the file, so that two versions are never joined.
        partial = path.with_name(f"{path.name}.{hash_of(version)[:8]}.partial")
        with cast(BinaryIO, partial.open("ab" if size else "wb")) as file:
            needed, free = size - file.tell(), shutil.disk_usage(path.parent).free
            if needed > free:
                raise OSError(
                    f"it needs {needed / 1e9:,.1f} GB and {free / 1e9:,.1f} GB are free; "
                    "VQA_CACHE can name another disk"
                )
            print(f"Downloading {url}", flush=True)
            http_get(
                url,
                file,
                resume_size=file.tell(),
                expected_size=size if file.tell() else None,
                headers=PLAIN_BYTES,
                displayed_filename=path.name,
            )
    except Exception as error:  # the client and its transport share no class of error
        raise InputError(
            f"{parameter}: {path.name} cannot be downloaded from {url} ({error}). Run this again, "
            f"give {parameter} another address or a path, or put the file at {path}"
        ) from None
    return partial


def _check(file: Path, path: Path, sha256: str | None, parameter: str) -> None:
    """Accept `file`, a fresh download or a copy put at `path` by hand, or say what is wrong."""
    print(f"Checking {path.name}", flush=True)
    found = hash_file(file)
    if sha256 and found != sha256:
        fault = f"its SHA-256 is {found}, not {sha256}"
    else:
        fault = _zip_fault(file) if path.suffix.lower() == ".zip" and not sha256 else ""
    if fault and file == path:
        raise InputError(
            f"{parameter}: {path} is not the right file ({fault}); delete or replace it"
        )
    if fault:
        file.unlink()
        raise InputError(
            f"{parameter}: the download of {path.name} is corrupt ({fault}). Run this again, "
            f"give {parameter} another address or a path, or put the file at {path}"
        )
    file.replace(path)
    # Stages know a download by its address alone, so other content needs another address.
    earlier = read_json(_record_of(path), dict)["sha256"] if _record_of(path).exists() else found
    if not sha256 and earlier != found:
        raise InputError(
            f"{parameter}: {path} differs from the copy used before. To use it all the same, "
            f"add #sha256={found} to the address"
        )
    write_json(_record_of(path), _describe(path, found))


def _zip_fault(file: Path) -> str:
    try:
        with archive_faults_as(InputError), zipfile.ZipFile(file) as archive:
            require_modest_zip(archive, file.stat().st_size, "it")
            member = archive.testzip()
    except (InputError, RuntimeError) as error:  # the second is for a password
        return str(error)
    return f"{member} fails its CRC" if member else ""
