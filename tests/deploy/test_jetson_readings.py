"""tegrastats and nvpmodel, from lines made up in each board's layout."""

import itertools
import json
import os
import sys
from pathlib import Path

import pytest

import kdkit
from kdkit.edge import bench
from kdkit.edge.jetson import parse_tegrastats

NANO = (
    "RAM 1500/3964MB (lfb 80x4MB) SWAP 12/1982MB (cached 1MB) IRAM 0/252kB(lfb 252kB) CPU [40%@1479,8%@1479,off,off] "
    "EMC_FREQ 7%@1600 GR3D_FREQ 64%@921 APE 25 PLL@35C CPU@38.5C PMIC@100C GPU@37C AO@44C thermal@37.75C "
    "POM_5V_IN 4250/4000 POM_5V_GPU 1400/1300 POM_5V_CPU 600/590"
)
LINES = {
    "nano": (NANO, (4.25, 44, 1500, 12)),
    "agx-xavier": (
        "RAM 2000/15823MB (lfb 9x4MB) SWAP 0/7911MB (cached 0MB) CPU [5%@2265,off] AO@36C GPU@39.5C CPU@39C "
        "GPU 2000/1900 CPU 800/700 SOC 2500/2400 CV 0/0 VDDRQ 500/450 SYS5V 2700/2650 NC 900/900",
        (8.5, 39.5, 2000, 0),
    ),
    "xavier-nx": (
        "RAM 1800/7765MB SWAP 5/3883MB GPU@41C CPU@42.5C VDD_IN 6000/5800 VDD_CPU_GPU_CV 1900/1800 VDD_SOC 1200/1190",
        (6, 42.5, 1800, 5),
    ),
    "orin-nano": (
        "01-05-2026 08:00:01 RAM 2400/7620MB (lfb 3x4MB) SWAP 0/3810MB GR3D_FREQ 50%@[624] cpu@48C cv0@-256C tj@49.5C "
        "VDD_IN 7000mW/6900mW VDD_CPU_GPU_CV 1800mW/1700mW VDD_SOC 1500mW/1450mW",
        (7, 49.5, 2400, 0),
    ),
    "agx-orin": (
        "09-01-2026 12:00:00 RAM 5000/62817MB (lfb 2x4MB) GR3D_FREQ 30%@[1300,1300] cpu@51C/55C gpu@47C/47.5C "
        "VDD_GPU_SOC 6000mW/5900mW/6100mW VDD_CPU_CV 1500mW/1400mW/1600mW VIN_SYS_5V0 4500mW/4400mW/4600mW "
        "VDDQ_VDD2_1V8AO 900mW/880mW/950mW",
        (12, 51, 5000, None),
    ),
    "thor": (
        "RAM 8000/125772MB GR3D_FREQ @[315,315,315] cpu@39C gpu@40C VDD_GPU 3000mW/2900mW "
        "VIN_SYS_5V0 5500mW/5400mW VIN 20000mW/19900mW\n",
        (20, 40, 8000, None),
    ),
    "no rails without root": ("RAM 900/3964MB (lfb 1x4MB) CPU [1%@102] cv0@-256C", (None, None, 900, None)),
}


@pytest.mark.parametrize("board", LINES)
def test_every_boards_line(board):
    line, expected = LINES[board]
    reading = parse_tegrastats(line)
    assert tuple(reading[key] for key in ("watts", "temperature_c", "memory_mb", "swap_mb")) == expected


@pytest.mark.skipif(sys.platform == "win32", reason="needs shell scripts")
def test_bench_reports_the_boards_power_mode_and_readings(run, cli, monkeypatch):
    scripts = {
        "tegrastats": f"while echo '{NANO}'; do sleep 0.02; done",
        "nvpmodel": '[ "$*" = -q ] && printf "NVPM WARN: fan mode is not set!\\nNV Power Mode: MAXN\\n0\\n"',
    }
    for name, script in scripts.items():
        Path(name).write_text(f"#!/bin/sh\n{script}\n", encoding="utf-8")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)
    report = json.loads(cli("bench", run / "deploy/onnxruntime", "--seconds", 0.5, "--json").out)
    assert [report[key] for key in ("power_mode", "watts", "memory_mb", "swap_mb")] == ["MAXN", 4.25, 1500, 12]
    assert report["fps_per_watt"] == report["fps"] / 4.25


@pytest.mark.parametrize(("slowing", "throttled"), [(0, False), (1e-7, True)])
def test_a_soak_shows_throttling(run, monkeypatch, slowing, throttled):
    """On a made-up clock, whose every reading is 10 ms after the last, plus whatever heat adds."""
    readings = itertools.accumulate(0.01 + 20 * slowing * count for count in itertools.count())
    monkeypatch.setattr(bench, "perf_counter", lambda: next(readings))
    report = bench.bench(kdkit.Predictor(run / "deploy/onnxruntime"), 60, soak=True)
    assert (len(report["windows"]), report["throttled"]) == (10, throttled)
    assert throttled or report["inference"]["p99_ms"] == pytest.approx(10, rel=0.005)
    assert throttled or report["fps"] == pytest.approx(1000 / 30)
