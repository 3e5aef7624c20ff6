"""Which level of a tree's folders holds the splits, and which the classes.

A whole level is judged at once, since `train` and `test` are also signs.
"""

import re
from collections import defaultdict

import kdkit


class FolderLevels:
    def __init__(self, paths: list[str]) -> None:
        self._folders = [path.split("/")[:-1] for path in paths]
        self._levels: dict[int, set[str]] = defaultdict(set)
        for folders in self._folders:
            for depth, name in enumerate(folders):
                self._levels[depth].add(name)
        named = {depth: set(map(kdkit.split_in_name, names)) for depth, names in self._levels.items()}
        fitting = [depth for depth, splits in named.items() if None not in splits and "train" in splits]
        self._split_level = max(fitting, key=lambda depth: (len(named[depth]) > 1, -depth), default=None)

    def split_of(self, path: str) -> str | None:
        folders, depth = path.split("/")[:-1], self._split_level
        return None if depth is None or depth >= len(folders) else kdkit.split_in_name(folders[depth])

    def classes(self, signer_pattern: re.Pattern[str]) -> list[str | None]:
        """Each clip's innermost folder that is no split and no signer."""
        usable = [
            depth
            for depth, names in self._levels.items()
            if depth != self._split_level and len(names) > 1 and not all(signer_pattern.search(f"/{n}/") for n in names)
        ]
        chains = [[name for depth, name in enumerate(folders) if depth in usable] for folders in self._folders]
        parents = defaultdict(set)
        for chain in filter(None, chains):
            parents[chain[-1]].add("/".join(chain[:-1]))
        if repeated := [name for name, above in parents.items() if len(above) > 1]:
            raise kdkit.KdkitError(
                f"there is a folder '{repeated[0]}' in each of {kdkit.first_few(sorted(parents[repeated[0]]), 3)}, so "
                "either level could hold the classes. Name splits train, val and test, or set data.label_pattern, "
                "as in '^([^/]+)/'"
            )
        return [chain[-1] if chain else None for chain in chains]

    def refuse_if_partly_splits(self, labels: set[str | None]) -> None:
        """Folders such as `learn` and `test`, unless they are classes, would otherwise all be trained on."""
        for names in self._levels.values():
            held_out = [name for name in names if kdkit.split_named(name) in ("val", "test") and name not in labels]
            if held_out and len(names) > 1:
                raise kdkit.KdkitError(
                    f"the folders {kdkit.first_few(sorted(names))} look like splits; name them train, val and test"
                )
