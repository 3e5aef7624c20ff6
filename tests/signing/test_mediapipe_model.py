"""The .task file: named, or downloaded once from a local server that stands in for Google's."""

import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from kdkit_skeleton.edge.video import model_file as models
from kdkit_skeleton.edge.video.holistic import Holistic
from support.runs import entries
from support.signer import signer
from support.videos import mediapipe_tool, sign_video

KEPT = Path("cache/kdkit/holistic_landmarker.task")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.server.together.wait(30)
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(self.server.content) + self.server.withheld))
        self.end_headers()
        self.wfile.write(self.server.content)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    content = mediapipe_tool().read_bytes()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(content=content, status=200, withheld=0, requests=0, together=threading.Barrier(1))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(models, "ADDRESS", f"http://127.0.0.1:{server.server_port}/holistic_landmarker.task")
        monkeypatch.delenv(models.VARIABLE, raising=False)
        monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))
        # A child process has the real address. Should it ever ask for that, this server gets the request and refuses.
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def short_video(path, size=1.0):
    return sign_video(path, "upright", size, draw=signer, times=np.arange(5, 8) / 15)


def changed_model(path, **networks):
    """The tests' model with some networks replaced, or left out if None."""
    with zipfile.ZipFile(mediapipe_tool()) as source, zipfile.ZipFile(path, "w") as task:
        contents = {name.removesuffix(".tflite"): source.read(name) for name in source.namelist()}
        for name, content in (contents | networks).items():
            if content is not None:
                task.writestr(f"{name}.tflite", contents.get(content, content))
    return path


def test_it_is_downloaded_once_however_many_workers_pack(server, cli):
    short_video("videos/one/a.mp4"), short_video("videos/two/b.mp4", 0.5)
    first = cli("data", "pack", "videos", "--jobs", 2)
    assert (first.code, first.err.count("Downloading")) == (0, 1), first.err
    Holistic()
    assert (server.requests, list(KEPT.parent.iterdir()), KEPT.read_bytes()) == (1, [KEPT], server.content)


def test_processes_that_download_at_the_same_time_all_get_the_whole_file(server):
    server.together = threading.Barrier(3)
    code = "from kdkit_skeleton.edge.video import model_file as m; m.ADDRESS = %r; m.model_file()"
    processes = [subprocess.Popen([sys.executable, "-c", code % models.ADDRESS]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert (list(KEPT.parent.iterdir()), KEPT.read_bytes()) == ([KEPT], server.content)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"status": 404, "content": b""}, "404"),
        ({"withheld": 1000}, "it broke off"),
        ({"content": b"<html>Please log in</html>"}, "no .task file"),
    ],
)
def test_a_failed_download_leaves_nothing_and_says_why_and_what_to_do(server, cli, fault, cause):
    vars(server).update(fault)
    done = cli("data", "pack", short_video("a.mp4"), "skip_bad=true")
    assert (done.code, cause in done.err, f"set {models.VARIABLE}" in done.err) == (2, True, True), done.err
    assert list(KEPT.parent.iterdir()) == []


def test_a_server_that_is_down(server):
    server.shutdown(), server.server_close()
    with pytest.raises(ImportError, match=f"refused.*set {models.VARIABLE}"):
        Holistic()


def test_a_download_that_was_damaged_later_is_named(server):
    Path(models.model_file()).write_bytes(server.content[:1000])
    with pytest.raises(ImportError, match=r"holistic_landmarker\.task cannot be used: it is damaged.*Delete it"):
        Holistic()


@pytest.mark.parametrize(
    ("networks", "cause"),
    [
        ({"hand_roi_refinement": None}, "not the holistic model, since it lacks hand_roi_refinement"),
        ({"pose_detector": b"no network"}, "pose_detector in .* cannot be run"),
        ({"hand_landmarks_detector": "pose_detector"}, "not the ones that kdkit knows"),
    ],
)
def test_a_named_file_that_is_another_model_is_refused_and_nothing_is_downloaded(server, monkeypatch, networks, cause):
    monkeypatch.setenv(models.VARIABLE, changed_model("other.task", **networks))
    with pytest.raises(ImportError, match=cause):
        Holistic()
    assert server.requests == 0


def test_stored_keypoints_depend_on_the_models_contents_and_not_on_its_name(server, cli, monkeypatch):
    short_video("a.mp4")
    counts = []
    # The last is another file under the same name, whose zip starts after some padding.
    for number, (name, padding) in enumerate([("a.task", b""), ("b.task", b""), ("b.task", b"\0\0")]):
        Path(name).write_bytes(padding + server.content)
        monkeypatch.setenv(models.VARIABLE, name)
        assert cli("data", "pack", "a.mp4", "--out", f"{number}.npz").code == 0
        counts.append(len(entries("data")))
    assert (counts, server.requests) == ([1, 1, 2], 0)
