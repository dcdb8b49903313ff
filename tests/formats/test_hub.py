"""Hub names, with the hub's real client talking to a small server of our own."""

import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from huggingface_hub import constants

from tests.systems import CAN_MAKE_LINKS
from workbench import ModelError
from workbench.formats.locate import locate

COMMIT = "1" * 40
REPOSITORIES = {
    "us/pair": {"README.md": b"notes", "ir/m.xml": b"graph", "ir/m.bin": b"weights" * 100},
    "us/many": {"a.onnx": b"first", "onnx/b.onnx": b"second", "onnx/c.onnx": b"third"},
    "us/gated": {"a.onnx": b"secret"},
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        parts = self.path.partition("?")[0].strip("/").split("/")
        listing = parts[0] == "api"
        owner, name, _, revision, *path = parts[2:] if listing else parts
        files = REPOSITORIES.get(f"{owner}/{name}")
        if self.server.fault == "down":
            return None
        if files is None:
            return self.answer(401, code="RepoNotFound")
        if unquote(revision) not in ("main", COMMIT, "refs/pr/1", "team/next"):
            return self.answer(404, code="RevisionNotFound")
        if listing:
            entries = [{"type": "file", "path": key, "size": len(data), "oid": COMMIT} for key, data in files.items()]
            return self.answer(200, json.dumps(entries).encode())
        if name == "gated":
            return self.answer(401, code="GatedRepo")
        data = files.get("/".join(path))
        return self.answer(404, code="EntryNotFound") if data is None else self.answer(200, data)

    do_HEAD = do_GET

    def answer(self, status, body=b"", code=""):
        self.send_response(status)
        headers = {"Content-Length": len(body), "ETag": hashlib.sha1(body).hexdigest(), "X-Repo-Commit": COMMIT}
        for name, value in (headers | {"X-Error-Code": code}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET" and not (self.server.fault == "drop" and self.path.endswith(".bin")):
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.fault, server.requests, address = "", [], f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_SYMLINKS", not CAN_MAKE_LINKS)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 60)  # whatever the environment sets for the real hub
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(time, "sleep", lambda seconds: None)  # between the client's retries
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "name", ["us/pair", "us/pair/ir/", "us/pair/ir/m.xml", "us/pair/ir/m.bin", f"us/pair@{COMMIT}"]
)
def test_a_repository_a_folder_or_a_file_names_the_model(server, name):
    file = locate(f"hf://{name}")
    assert (file.name, file.data, file.from_hub) == ("m.xml", b"graph", True)
    assert (file.neighbour("m.bin"), file.neighbour("absent.yml")) == (b"weights" * 100, None)


@pytest.mark.parametrize(
    ("name", "revision"),
    [
        ("hf://models/us/many", "main"),
        ("hf://us/many@refs/pr/1/a.onnx", "refs/pr/1"),
        ("hf://us/many@team%2Fnext", "team/next"),
        ("hf-hub:us/many", "main"),
        ("https://huggingface.co/us/many", "main"),
        ("huggingface.co/us/many/tree/main", "main"),
        ("https://huggingface.co/us/many/blob/refs%2Fpr%2F1/a.onnx", "refs/pr/1"),
        ("https://hf.co/us/many/resolve/main/a.onnx?download=true", "main"),
    ],
)
def test_the_hubs_own_forms_of_name(server, name, revision):
    assert locate(name).data == b"first"
    assert f"/us/many/resolve/{revision}/a.onnx" in map(unquote, server.requests)


@pytest.mark.parametrize("kind", [RuntimeError, ValueError, OSError, TimeoutError])
def test_any_failure_of_the_client_is_a_model_error(monkeypatch, kind):
    def xet_get(*_, **__):
        raise kind("CAS service error")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", xet_get)
    with pytest.raises(ModelError, match=r"CAS service error.*HF_HUB_DISABLE_XET=1"):
        locate("hf://us/many/a.onnx")


def test_only_what_is_asked_for_is_fetched(server):
    assert locate("hf://us/many").data == b"first"
    assert {path.rsplit("/", 1)[1] for path in server.requests if "resolve" in path} == {"a.onnx"}


@pytest.mark.parametrize("how", ["down", "forbidden"])
def test_without_the_hub_the_cache_serves(server, monkeypatch, how):
    first = locate("hf://us/pair")
    neighbours = [first.neighbour(name) for name in ("m.bin", "absent.yml")]
    server.fault = "down"
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", how == "forbidden")
    for name in ("hf://us/pair", "hf://us/pair/ir/m.xml", "hf://us/pair/ir"):
        assert [locate(name).neighbour(other) for other in ("m.bin", "absent.yml")] == neighbours
    for name in ("hf://us/many", "hf://us/many/a.onnx"):
        with pytest.raises(ModelError, match="HF_HUB_OFFLINE" if how == "forbidden" else "cannot be reached"):
            locate(name)


def test_a_dropped_download_says_so_and_can_be_repeated(server):
    file, server.fault = locate("hf://us/pair"), "drop"
    with pytest.raises(ModelError, match=r"hf://us/pair/ir/m\.bin: the download stopped"):
        file.neighbour("m.bin")
    server.fault = ""
    assert file.neighbour("m.bin") == b"weights" * 100


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("us", "not a hub name"),
        ("us/pair/../m.xml", "not a hub name"),
        ("us/two words/a.onnx", "not a hub name"),
        ("us/absent", "does not exist or is private"),
        ("us/absent/a.onnx", "does not exist or is private"),
        ("us/pair/a.onnx", "'hf://us/pair/a.onnx' does not exist"),
        ("us/pair@old", "no such branch"),
        ("us/gated", "gated"),
        ("us/many/onnx", "several models.*b.onnx, c.onnx"),
    ],
)
def test_a_name_that_leads_nowhere_says_why(server, name, words):
    with pytest.raises(ModelError, match=words):
        locate(f"hf://{name}")


def test_telemetry_is_off_for_our_requests_and_the_users_setting_stays(server, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    settings = []
    answer = Handler.answer

    def noting(*arguments, **options):
        settings.append(constants.HF_HUB_DISABLE_TELEMETRY)
        answer(*arguments, **options)

    monkeypatch.setattr(Handler, "answer", noting)
    locate("hf://us/many")
    assert set(settings) == {True}
    assert constants.HF_HUB_DISABLE_TELEMETRY is False
