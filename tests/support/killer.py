"""`killer.py RECIPE KILLS` runs the recipe in round0/, round1/ and so on, and prints the stage of each kill.

In each round it is killed once in every stage and then left to finish. The point is a seeded choice among the moments
just before and after a call that touches a file.
"""

import json
import os
import random
import signal
import sys
from collections import Counter
from pathlib import Path

import kdkit
from kdkit.deployment import deploy, onnx_graph
from kdkit.training import checkpoint
from kdkit.weights import digest_weights

STAGES = {
    "start": "_open_folder",
    "teacher": "_prepare_teachers",
    "outputs": "distillation_feed",
    "student": "_distil",
    "baseline": "_student_entry",
    "deploy": "_deploy_missing",
    "report": "conclude",
}
FILE_CALLS = {
    "open",
    "write",
    "flush",
    "close",
    "__exit__",
    "fsync",
    "replace",
    "rename",
    "mkdir",
    "unlink",
    "rmdir",
    "sendfile",
}


def stage_of(frame):
    running = set()
    while frame:
        running.add(frame.f_code.co_name)
        frame = frame.f_back
    return next((stage for stage, function in STAGES.items() if function in running), None)


def run(recipe, at_moment):
    def watch(frame, event, function):
        if event in ("c_call", "c_return") and function.__name__ in FILE_CALLS and (stage := stage_of(frame)):
            at_moment(stage)

    sys.setprofile(watch)
    kdkit.run(recipe, out="run")
    sys.setprofile(None)


def in_a_child(action):
    if (child := os.fork()) == 0:
        try:
            action()
            os._exit(0)
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def export_once():
    """The exporter touches none of a run's files, and would take most of the time while every call is watched."""
    graphs, capture = {}, onnx_graph.capture

    def remembered(module, *arguments):
        if (weights := digest_weights(module)) not in graphs:
            graphs[weights] = capture(module, *arguments)
        return graphs[weights]

    onnx_graph.capture = remembered


def enter(folder):
    folder.mkdir()
    os.chdir(folder)


def main(recipe, wanted):
    deploy.SECONDS_TIMED, checkpoint.MOST_TIME_SAVING = 0.001, 1e9
    top, rng, kills, moments = Path.cwd(), random.Random(0), [], Counter()
    export_once()
    enter(top / "imports")
    kdkit.run(recipe)
    enter(top / "counting")
    run(recipe, lambda stage: moments.update([stage]))
    for number in range(20):
        enter(top / f"round{number}")
        for stage in STAGES:
            left = [rng.randrange(moments[stage] * 9 // 10)]

            def count_down(now, stage=stage, left=left):
                left[0] -= now == stage
                if left[0] < 0:
                    os.kill(os.getpid(), signal.SIGKILL)

            code = in_a_child(lambda: run(recipe, count_down))
            assert code in (0, -signal.SIGKILL)
            kills += [stage] * bool(code)
        assert in_a_child(lambda: kdkit.run(recipe, out="run")) == 0
        if len(kills) >= wanted:
            break
    print(json.dumps(kills))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), int(sys.argv[2]))
