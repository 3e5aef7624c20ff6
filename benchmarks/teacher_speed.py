"""The graph teachers against their official code, in float32 on one core that is held to AVX2.

python benchmarks/teacher_speed.py

The official code is not run. Its speed is known as a share of a core's matrix-multiply rate, counting its own FLOPs,
so ours is put in the same terms.
"""

import os

os.environ.update(ATEN_CPU_CAPABILITY="avx2", ONEDNN_MAX_CPU_ISA="AVX2", MKL_ENABLE_INSTRUCTIONS="AVX2")

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from common import save, seconds

import kdkit

BATCH = 16
# GFLOPs of a clip's forward pass, and the official code's shares in training and in inference.
OFFICIAL = {"ctrgcn": (1.12, 0.36, 0.42), "tdgcn": (1.18, 0.31, 0.36), "slgcn": (2.19, 0.53, 0.61)}
PRODUCTS = {"bmm": "small batched products", "baddbmm_": "small batched products"}
PRODUCTS |= dict.fromkeys(["mm", "addmm", "mkldnn_convolution", "convolution_backward"], "large products")


def quickest(action: Callable[[], object]) -> float:
    return min(seconds(action) for _ in range(6))


def step(module: torch.nn.Module, clips: torch.Tensor, training: bool) -> None:
    with torch.set_grad_enabled(training):
        loss = module.train(training)(clips).square().mean()
    if training:
        module.zero_grad()
        loss.backward()


def profile(action: Callable[[], object]) -> dict[str, float]:
    with torch.profiler.profile() as profiler:
        action()
    times: Counter[str] = Counter()
    for event in profiler.key_averages():
        times[PRODUCTS.get(event.key.removeprefix("aten::"), "passes over memory")] += event.self_cpu_time_total
    return {kind: round(time / times.total(), 2) for kind, time in times.most_common()}


def main() -> None:
    torch.set_num_threads(1)
    square, clips = torch.randn(2048, 2048), torch.randn(BATCH, 3, 32, 27, 1)
    rate = 2 * len(square) ** 3 / quickest(lambda: square @ square) / 1e9
    figures: dict[str, Any] = {"matrix_multiply_gflops": round(rate)}
    for name, (gflops, *official) in OFFICIAL.items():
        module = kdkit.build_model(name, kdkit.DataSpec(list(map(str, range(226))), {"layout": "sign27"})).bare()
        figures[name] = {}
        for mode, passes, theirs in zip(("training", "inference"), (3, 1), official, strict=True):
            speed = BATCH / quickest(partial(step, module, clips, mode == "training"))
            share = passes * gflops * speed / rate
            figures[name][mode] = {
                "clips_a_second": round(speed, 1),
                "share": round(share, 2),
                "speed_up": round(share / theirs, 2),
            }
        figures[name]["training_profile"] = profile(partial(step, module, clips, True))
    save("teacher_speed", figures)


if __name__ == "__main__":
    main()
