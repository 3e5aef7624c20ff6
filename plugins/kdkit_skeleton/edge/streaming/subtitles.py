"""Events as SubRip or WebVTT, written as they come."""

import html
from typing import Any, Dict

A_DAY = 86_400


class Subtitles:
    EXTENSIONS = (".srt", ".vtt")

    def __init__(self, path: str, first_frame: float = 0.0) -> None:
        self._origin = first_frame if first_frame > A_DAY else 0.0  # a clock's time, then, and no place in a video
        self._web = path.lower().endswith(".vtt")
        self._file = open(path, "x", encoding="utf-8")  # noqa: SIM115
        self._file.write("WEBVTT\n\n" if self._web else "")
        self._count = 0

    def add(self, event: Dict[str, Any]) -> None:
        self._count += 1
        text = html.escape(" ".join(event["label"].split()), quote=False)  # players read markup in both formats
        start, end = self._clock(event["start"]), self._clock(event["end"])
        self._file.write("{}\n{} --> {}\n{}\n\n".format(self._count, start, end, text))
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def _clock(self, seconds: float) -> str:
        whole, thousandths = divmod(round(1000 * max(0.0, seconds - self._origin)), 1000)
        mark = "." if self._web else ","
        return "{:02}:{:02}:{:02}{}{:03}".format(whole // 3600, whole // 60 % 60, whole % 60, mark, thousandths)
