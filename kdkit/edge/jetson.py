"""A Jetson's power mode and tegrastats readings. On any other machine there are none."""

import os
import re
import shutil
import subprocess
import threading
from typing import Dict, List, Optional

Reading = Dict[str, Optional[float]]

_TOTAL_RAILS = ("POM_5V_IN", "VDD_IN", "VIN")
_NOT_SUMMED = ("NC", "VDDQ_VDD2_1V8AO")  # not connected; and, on an AGX Orin, part of VIN_SYS_5V0
_RAIL = re.compile(r"\b([A-Z][A-Z0-9_]*) (\d+)(?:mW)?/\d+(?:mW)?(?:/\d+(?:mW)?)?(?= |$)")
_SENSOR = re.compile(r"\b(\w+)@(-?[\d.]+)C")


def parse_tegrastats(line: str) -> Reading:
    """What a line does not say is None, never zero."""
    rails = {name: int(milliwatts) for name, milliwatts in _RAIL.findall(line.strip()) if name not in _NOT_SUMMED}
    totals = [rails[name] for name in _TOTAL_RAILS if name in rails]
    milliwatts = totals[0] if totals else sum(rails.values())  # the AGX boards have no total
    # An idle sensor reads -256, and the Nano's PMIC a constant 100.
    degrees = [float(value) for name, value in _SENSOR.findall(line) if name != "PMIC" and float(value) > -100]
    reading: Reading = {"watts": milliwatts / 1000 or None, "temperature_c": max(degrees) if degrees else None}
    for key, label in (("memory_mb", "RAM"), ("swap_mb", "SWAP")):
        used = re.search(r"\b{} (\d+)/\d+MB".format(label), line)
        reading[key] = float(used.group(1)) if used else None
    return reading


def summarise(readings: List[Reading]) -> Reading:
    """The mean power, and the peak of everything else."""
    summary: Reading = {}
    for key in ("watts", "temperature_c", "memory_mb", "swap_mb"):
        values = [value for value in (reading[key] for reading in readings) if value is not None]
        summary[key] = (sum(values) / len(values) if key == "watts" else max(values)) if values else None
    return summary


def power_mode() -> Optional[str]:
    """By name: which number is fastest differs between boards."""
    program = shutil.which("nvpmodel", path=os.environ.get("PATH", "") + os.pathsep + "/usr/sbin")
    if program is None:
        return None
    answer = subprocess.run([program, "-q"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
    mode = re.search(r"Power Mode: *(\S+)", answer.decode(errors="replace"))
    return mode.group(1) if mode else None


class Tegrastats:
    """Collects readings in the background until it is stopped."""

    def __init__(self) -> None:
        self.readings: List[Reading] = []
        self._process = None
        program = shutil.which("tegrastats")
        if program:
            self._process = subprocess.Popen([program, "--interval", "250"], stdout=subprocess.PIPE)
            threading.Thread(target=self._collect, args=(self._process.stdout,), daemon=True).start()

    def _collect(self, lines: List[bytes]) -> None:
        for line in lines:
            self.readings.append(parse_tegrastats(line.decode(errors="replace")))

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait()
