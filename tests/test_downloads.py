import hashlib
import io
import os
import subprocess
import sys
import time
import zipfile
from random import Random

import huggingface_hub
import pytest

from tests.imports import PROJECT
from tests.servers import serving
from vqa_pipeline.errors import InputError
from vqa_pipeline.io.downloads import place_of
from vqa_pipeline.io.resources import Input

CONTENT = Random(0).randbytes(100_000)


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def corrupted(data):
    return data[: len(data) // 2] + b"!!!!" + data[len(data) // 2 + 4 :]


@pytest.fixture
def server():
    with serving({"a.zip": zipped({"a.bin": CONTENT}), "b.bin": CONTENT}) as server:
        yield server


def read(server, name):
    return Input("the.parameter", f"{server.address}/{name}").read_bytes()


def test_a_file_is_fetched_once_and_read_inside_its_zip(server):
    assert read(server, "a.zip") == CONTENT
    server.requests.clear()
    assert read(server, "a.zip/a.bin") == CONTENT
    assert server.requests == []


def test_a_cut_download_goes_on_where_it_stopped(server, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "DOWNLOAD_CHUNK_SIZE", 10_000)
    server.cut_at["b.bin"] = 60_000
    assert read(server, "b.bin") == CONTENT
    assert server.requests[-1] == ("b.bin", 60_000)


def test_an_interrupted_run_is_continued_by_the_next(server, monkeypatch):
    def interrupted(url, file, **_):
        file.write(CONTENT[:777])
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patched.setattr("huggingface_hub.file_download.http_get", interrupted)
        read(server, "b.bin")
    assert read(server, "b.bin") == CONTENT
    assert server.requests[-1] == ("b.bin", 777)


@pytest.mark.parametrize("name", ["a.zip", f"b.bin#sha256={hashlib.sha256(CONTENT).hexdigest()}"])
def test_a_corrupt_download_is_not_kept(server, name):
    good = dict(server.files)
    server.files.update({name: corrupted(data) for name, data in good.items()})
    with pytest.raises(InputError, match=r"the\.parameter: the download of .* is corrupt"):
        read(server, name)
    server.files.update(good)
    assert read(server, name) == CONTENT


def test_a_dead_address_says_where_a_copy_can_be_put(server):
    place = place_of(f"{server.address}/gone.zip")
    with pytest.raises(InputError, match=rf"the\.parameter: gone\.zip .*HTTP 404.* at {place}$"):
        read(server, "gone.zip")
    place.write_bytes(server.files["a.zip"][:-30])
    with pytest.raises(InputError, match="is not the right file"):
        read(server, "gone.zip")
    assert place.exists()
    place.write_bytes(server.files["a.zip"])
    assert read(server, "gone.zip") == CONTENT


def test_other_content_at_a_known_address_must_be_pinned(server):
    read(server, "b.bin")
    place_of(f"{server.address}/b.bin").write_bytes(b"new")
    pin = f"#sha256={hashlib.sha256(b'new').hexdigest()}"
    with pytest.raises(InputError, match=f"add {pin}"):
        read(server, "b.bin")
    assert read(server, f"b.bin{pin}") == b"new"


def test_a_file_too_large_for_the_disk_and_a_web_page_are_refused(server):
    server.claimed_sizes["b.bin"] = 10**16
    with pytest.raises(InputError, match=r"it needs 10,000,000\.0 GB"):
        read(server, "b.bin")
    server.files["page.txt"] = b"<html>Please sign in"
    with pytest.raises(InputError, match="sent a web page"):
        read(server, "page.txt")


def test_no_address_leads_out_of_the_cache(tmp_path):
    place = place_of("http://127.0.0.1/%2e%2e/../../x.zip")
    assert place == tmp_path / "machine-cache/127.0.0.1/x.zip"


def test_a_killed_download_continues():
    content = os.urandom(40_000_000)
    with serving({"big.bin": content}) as server:
        url, server.cut_at["big.bin"] = f"{server.address}/big.bin", 25_000_000
        server.may_hang_up.clear()
        code = f"from vqa_pipeline.io.downloads import fetch; fetch({url!r}, None, 'file')"
        with subprocess.Popen([sys.executable, "-c", code], cwd=PROJECT) as download:
            folder = place_of(url).parent
            while sum(path.stat().st_size for path in folder.glob("*.partial")) < 10_000_000:
                assert download.poll() is None
                time.sleep(0.01)
            download.kill()
        assert Input("file", url).read_bytes() == content
        assert server.requests[-1][1] >= 10_000_000
