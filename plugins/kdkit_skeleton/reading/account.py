"""What became of every file, clip and row, and which of the user's keys did anything."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import kdkit
from kdkit_skeleton.reading.options import FileOptions

_WHY_IDLE = {
    "joints": "its clips name their own joints",
    "channels": "its clips name their own channels",
    "aspect": "its clips are in pixels, which are square, or give their own",
    "fps": "its clips give their own",
    "protocol": "it has no pyskl or MMAction2 lists of splits",
    "file_column": "no table of labels is read",
    "label_column": "no table of labels is read",
    "signer_pattern": "the labels name every clip's signer",
    "labels": "data.label_pattern gives every label, and the files give no split or signer",
}


@dataclass
class Account:
    files: int
    files_left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """By cause."""
    not_read: dict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    """Things within files that are read, by kind, each named once."""
    options_used: set[str] = field(default_factory=set)

    def leave_out(self, cause: str, names: Iterable[str]) -> None:
        for name in names:
            self.files_left_out[cause].append(name)

    def pass_over(self, kind: str, names: Iterable[str]) -> None:
        for name in names:
            self.not_read[kind][name] = None

    def refuse_idle(self, options: FileOptions, among: Iterable[str] = _WHY_IDLE) -> None:
        if idle := [key for key in among if getattr(options, key) and key not in self.options_used]:
            causes = (f"data.{key} has no effect on {options.path}: {_WHY_IDLE[key]}" for key in idle)
            kdkit.refuse_idle_option("\n".join(causes))

    def report(self) -> dict[str, Any]:
        unused = sum(map(len, self.files_left_out.values()))
        return {
            "files": {"found": self.files, "read": self.files - unused, "left_out": dict(self.files_left_out)},
            "not_read": {kind: list(names) for kind, names in self.not_read.items()},
        }
