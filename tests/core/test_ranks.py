"""Several processes share a run: they match one process, no sample is seen twice, and only the first writes."""

import json
import os
import shutil
import socket
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pytest
import torch

import kdkit
from kdkit.launchers import find_meeting_point
from kdkit.training.hardware import Hardware, choose_device
from support.runs import TRAIN, history, on_points, on_shapes, oracle, own, refusal, toy, weights, write_recipe

LEARNING = TRAIN | {"optimizer": "sgd", "lr": 0.05, "batch_size": 14, "keep": "last"}
WITNESS = {"use": "witness", "train": LEARNING, "expect": 0}
RECIPE = toy(
    student="witness",
    teachers={
        "a": WITNESS | {"seed": 1},
        "b": WITNESS | {"train": LEARNING | {"freeze": "backbone", "views": 1}, "pretrained": True},
    },
    logits="aver",
    features="static_average",
    train=LEARNING | {"views": 2},
    baseline=True,
)
KDKIT = [sys.executable, "-m", "kdkit", "run", "recipe.yaml", "--out", "run"]


def answered():
    """How often models in eval mode answered for each sample, over all processes; and how many processes did."""
    logs = [file.read_text("utf-8").split() for file in Path().glob("answered-*")]
    held_out = Counter(name for log in logs for name in log if int(name[1:]) >= 48)
    return held_out, [sum(int(name[1:]) < 48 for name in log) for log in logs]


@pytest.fixture(scope="module")
def single(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("single"))
        return kdkit.run(RECIPE, out=Path("run").absolute()), answered()


def assert_shared_like_one(single, processes):
    (one, (held_out, _)), result = single, json.loads(Path("run/result.json").read_bytes()) | {"run": "run"}
    for model in ("student", "baseline", "teachers/a", "teachers/b"):
        torch.testing.assert_close(weights(result, model), weights(one, model), atol=1e-5, rtol=1e-4)
        assert history(result, model)[-1] == pytest.approx(history(one, model)[-1], rel=1e-3)
    assert (result["student"]["test"], result["student"]["processes"]) == (one["student"]["test"], processes)
    scored, stored = answered()
    assert scored == held_out
    assert len(stored) == processes and min(stored) >= 5 * 48 // processes  # 2 views of 2 teachers, and 1 of features
    assert Path("events.txt").read_text("utf-8").count("run_finished") == 1


def launch_all(commands):
    with ExitStack() as stack:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started = [stack.enter_context(subprocess.Popen(c, env=os.environ | env, **pipes)) for c, env in commands]
        for process in started:
            stack.callback(process.kill)
        return [(process.communicate(timeout=200)[0], process.returncode) for process in started]


def under_slurm(*each, command=KDKIT):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    job = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_NODELIST": "localhost", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo"}
    job |= {"SLURM_NTASKS": "2"}  # as `srun -n 2` has it, with no SLURM_NTASKS_PER_NODE
    places = [job | {"SLURM_PROCID": str(rank), "SLURM_LOCALID": str(rank)} | each[rank] for rank in (0, 1)]
    return launch_all([(command, place) for place in places])


def test_devices(single):
    devices = [f"{block}train.devices=3" for block in ("", "teachers.a.", "teachers.b.")]
    kdkit.run(RECIPE, devices, "run")
    assert_shared_like_one(single, 3)


def test_slurm_with_a_rank_that_dies_and_then_again(single):
    write_recipe(RECIPE)
    (message, code), _ = under_slurm({}, {"WITNESS_DIES_AT": "30"})
    assert (code, "another process of this run has stopped" in message) == (2, True), message

    (first, code), (second, other_code) = under_slurm({}, {})
    assert (code, other_code, "Reusing teacher a" in first, "student" in second) == (0, 0, True, False), first + second
    torch.testing.assert_close(weights({"run": "run"}), weights(single[0]), atol=1e-5, rtol=1e-4)


def test_a_launched_script_makes_two_runs_whose_loss_gathers_or_has_few_labels(monkeypatch):
    unlabelled = on_points(
        student=own("oracle"), teachers={"a": oracle()}, logits="aver", train=LEARNING | {"batch_size": 6}
    )
    unlabelled["data"] |= {"unlabelled": "support.own_code:more_points"}
    recipes = [on_shapes(task="contrastive"), unlabelled]
    script = f"import kdkit\nfor number, recipe in enumerate({recipes!r}): kdkit.run(recipe, out=f'run{{number}}')"
    tests = {"PYTHONPATH": os.pathsep.join(sys.path)}
    outcomes = under_slurm(tests, tests, command=[sys.executable, "-c", script])
    assert [(code, "Grad strides" in output) for output, code in outcomes] == [(0, False)] * 2, outcomes[0][0]
    monkeypatch.setenv("KDKIT_STORE", "other")
    torch.testing.assert_close(weights({"run": "run1"}), weights(kdkit.run(unlabelled)), atol=1e-5, rtol=1e-4)


def test_processes_with_different_recipes_are_refused():
    write_recipe(toy(teachers={"a": "embedder"}, features="static_average"))
    (message, code), (_, other_code) = under_slurm({}, {"EMBEDDER_GAIN": "3"})
    assert (code, other_code, "rank 1 differs from the first in: teachers.a" in message) == (2, 2, True), message


def meeting_point(**variables):
    with mock.patch.dict(os.environ, {"SLURM_NTASKS": "2", "SLURM_JOB_ID": "77"} | variables, clear=True):
        find_meeting_point()
        return os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])


def test_slurms_processes_meet_on_their_steps_first_node_unless_torchrun_has_chosen():
    lists = {"one": "one", "a7,b[1-2]": "a7", "gpu[07-09,12],cpu[1-2]": "gpu07", "r[2,4]n[10-11]-ib": "r2n10-ib"}
    assert {nodes: meeting_point(SLURM_NODELIST=nodes)[0] for nodes in lists} == lists
    first, second = (meeting_point(SLURM_NODELIST="n[1-4]", SLURM_STEP_NODELIST="n3", SLURM_STEP_ID=n) for n in "01")
    assert first[0] == second[0] == "n3" and first[1] != second[1]
    assert meeting_point(SLURM_NODELIST="n[1-4]", MASTER_ADDR="n2", MASTER_PORT="29500") == ("n2", 29500)


@pytest.mark.parametrize(
    ("variables", "gpus", "index"),
    [
        ({"RANK": "6", "WORLD_SIZE": "8", "LOCAL_RANK": "2"}, 4, 2),
        ({"SLURM_PROCID": "3", "SLURM_STEP_NUM_TASKS": "4", "SLURM_LOCALID": "1"}, 2, 1),
        ({"SLURM_PROCID": "3", "SLURM_STEP_NUM_TASKS": "4", "SLURM_LOCALID": "1"}, 1, 0),  # --gpus-per-task 1
    ],
)
def test_a_launched_process_takes_the_gpu_of_its_local_rank(variables, gpus, index):
    made_current, expected = mock.Mock(), torch.device("cuda", index)
    cuda = {"is_available": lambda: True, "device_count": lambda: gpus, "set_device": made_current}
    import lightning_fabric  # noqa: F401  # it looks at the real machine as it loads

    with mock.patch.dict(os.environ, variables), mock.patch.multiple(torch.cuda, **cuda):
        assert choose_device() == Hardware(choose_device(), "fp32").fabric().device == expected
    made_current.assert_called_with(expected)


def test_a_batch_too_small_to_share_is_refused_before_any_training():
    assert "8 processes need batches of 16" in refusal(RECIPE, ["train.devices=8"])
    assert not Path("runs").exists()


@pytest.fixture
def two_hosts():
    """Network namespaces, joined by a cable and to nothing else."""
    names = [f"kdkit{os.getpid()}{side}" for side in "ab"]

    def ip(command):
        return subprocess.run(["ip", *command.split()], capture_output=True).returncode == 0

    if not shutil.which("ip") or not all(ip(f"netns add {name}") for name in names):
        pytest.skip("needs iproute2, and the right to make network namespaces")
    try:
        assert ip(f"link add cable netns {names[0]} type veth peer name cable netns {names[1]}")
        for number, name in enumerate(names, 1):
            steps = [f"address add 10.77.0.{number}/24 dev cable", "link set cable up", "link set lo up"]
            assert all(ip(f"-netns {name} {step}") for step in steps)
        yield names
    finally:
        for name in names:
            ip(f"netns delete {name}")


def test_torchrun_across_two_hosts(single, two_hosts):
    write_recipe(RECIPE)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--master-addr=10.77.0.1"]
    commands = [
        (["ip", "netns", "exec", host, *torchrun, f"--node-rank={rank}", *KDKIT[1:]], {"GLOO_SOCKET_IFNAME": "cable"})
        for rank, host in enumerate(two_hosts)
    ]
    outcomes = launch_all(commands)
    assert [code for _, code in outcomes] == [0, 0], outcomes
    assert_shared_like_one(single, 2)
