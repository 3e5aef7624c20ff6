"""The file that an interrupted training resumes from."""

import time
import zipfile
from pathlib import Path
from typing import Any

import torch

from kdkit.files import replacing
from kdkit.progress import say

MOST_TIME_SAVING = 0.02


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._due = 0.0

    def read(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        try:
            with zipfile.ZipFile(self.path) as archive:
                if archive.testzip() is None:
                    return dict(torch.load(self.path, map_location="cpu", weights_only=True))
        except zipfile.BadZipFile:
            pass
        say(f"{self.path} is damaged, so this training starts again from its first epoch.")
        return None

    def is_due(self) -> bool:
        """After every epoch, unless epochs are so short that saving would slow them."""
        return time.monotonic() >= self._due

    def write(self, state: dict[str, Any]) -> None:
        started = time.monotonic()
        with replacing(self.path) as scratch, scratch.open("wb") as file:
            torch.save(state, file)
        self._due = started + (time.monotonic() - started) / MOST_TIME_SAVING
