"""`kdkit deploy --host`, against an sshd that the test starts on loopback."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import kdkit
from support.bundles import STAND_INS

SSHD = shutil.which("sshd", path="/usr/sbin:/usr/bin")

pytestmark = pytest.mark.skipif(not (SSHD and shutil.which("ssh")), reason="needs OpenSSH's server and client")


@pytest.fixture
def board(tmp_path):
    """The arguments that reach it. Its home is board/, and board/profile is its environment."""
    (home := tmp_path / "board").mkdir()
    (home / "profile").write_text("echo 'Welcome {friend}'\n", encoding="utf-8")
    for key in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # its privilege separation insists on this
    settings = [
        *(f"ListenAddress 127.0.0.1:{port}", f"HostKey {tmp_path}/host_key", "PidFile none", "StrictModes no"),
        *(f"AuthorizedKeysFile {tmp_path}/user_key.pub", "PasswordAuthentication no", f"SetEnv HOME={home}"),
        f'ForceCommand cd {home} && . ./profile && eval "$SSH_ORIGINAL_COMMAND"',
    ]
    Path("sshd_config").write_text("\n".join(settings), encoding="utf-8")
    Path("known_hosts").write_bytes(f"[127.0.0.1]:{port} ".encode() + Path("host_key.pub").read_bytes())
    options = [f"Port={port}", f"IdentityFile={tmp_path}/user_key", f"UserKnownHostsFile={tmp_path}/known_hosts"]
    options += ["BatchMode=yes", "IdentitiesOnly=yes"]
    with subprocess.Popen([SSHD, "-D", "-e", "-f", "sshd_config"], stderr=subprocess.PIPE) as server:
        assert b"listening" in server.stderr.readline()
        reach = ["--host", f"{getpass.getuser()}@127.0.0.1", "--python", sys.executable]
        yield reach + [word for option in options for word in ("--ssh-option", option)]
        server.terminate()


def make_it_a_jetson(fault="none"):
    with open("board/profile", "a", encoding="utf-8") as profile:
        profile.write(f"export PYTHONPATH={STAND_INS} STAND_IN_TENSORRT=8.2 STAND_IN_FAULT={fault}\n")


@pytest.mark.parametrize(("use", "position", "backend"), [("onnxruntime", 0, "ONNX"), ("tensorrt", 1, "TensorRT 8.2")])
def test_the_boards_figures_reach_the_runs_result(run, cli, board, use, position, backend):
    make_it_a_jetson()
    done = cli("deploy", run, "--to", use, *board)
    assert done.code == 0, done.err
    entry = json.loads((run / "result.json").read_bytes())["deploy"][position]
    figures = entry["boards"][board[1]]
    assert (entry["ran"], figures["check"]["ok"], entry["backend"].startswith(backend)) == (True, True, True)
    assert entry["latency_ms"] == figures["bench"]["inference"]["median_ms"] > 0
    assert Path("board", figures["folder"], "run.py").is_file()
    assert "@127.0.0.1" in done.out
    assert kdkit.deploy(run, use)["boards"] == entry["boards"]


@pytest.mark.parametrize(("fault", "cause"), [("no_gpu", "usermod -aG video"), ("wrong_engine", "outputs differ")])
def test_a_board_that_falls_short_says_how_and_records_no_figures(run, cli, board, fault, cause):
    make_it_a_jetson(fault)
    done = cli("deploy", run, "--to", "tensorrt", *board)
    assert (done.code, cause in done.err) == (2, True)
    assert "boards" not in json.loads((run / "result.json").read_bytes())["deploy"][1]


def test_text_given_for_the_board_is_never_a_command(run, cli, board):
    assert "has no" in cli("deploy", run, "--to", "onnxruntime", *board, "--python", "touch ran; true").err
    assert "USER@BOARD" in cli("deploy", run, "--to", "onnxruntime", "--host=-oProxyCommand=touch ran").err
    assert not list(Path().rglob("ran"))


def test_a_refused_login_stops_before_anything_is_built(run, cli, board):
    Path("user_key.pub").write_bytes(b"")
    done = cli("deploy", run, "--to", "ncnn", *board)
    assert (done.code, "could not reach" in done.err) == (2, True)
    assert not (run / "deploy/ncnn").exists()
