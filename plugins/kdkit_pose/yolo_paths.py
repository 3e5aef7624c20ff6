"""Follows the paths in a YOLO data set's YAML file to its images, and from those to their label files."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

import kdkit
from kdkit_pose.entries import refuse_any


class YoloPaths:
    """Such files often hold their author's own paths, so only a path's end must fit. None leads out of the tree."""

    def __init__(self, tree: kdkit.FileTree, config: str, root: str) -> None:
        self._tree, self._home, self._root = tree, posixpath.dirname(config), root
        self.lists = set[str]()
        """The lists of images that have been read."""
        self._files = set(tree.names)
        self._images_under: dict[str, list[str]] = defaultdict(list)
        for name in tree.names:
            if name.lower().endswith(kdkit.IMAGE_EXTENSIONS):
                for folder in PurePosixPath(name).parents:
                    self._images_under[str(folder)].append(name)

    def images_of(self, entry: str) -> list[str]:
        """In the folder, or on the list, that a split names. Empty if it is not there."""
        found = self._find(entry, [self._home], self._root)
        if found is None or found in self._images_under:
            return self._images_under.get(found or "", [])
        if not found.lower().endswith(".txt"):
            raise kdkit.KdkitError(f"{self._tree.where(found)} is neither a folder of images nor a .txt list of them")
        self.lists.add(found)
        lines = filter(None, map(str.strip, text_of(self._tree, found).splitlines()))
        images = {line: self._find(line, [posixpath.dirname(found), self._home]) for line in lines}
        missing = [line for line, name in images.items() if name not in self._files]
        refuse_any(missing, f"{self._tree.where(found)} lists {len(missing)} images that are missing:")
        return list(filter(None, images.values()))

    def label_of(self, image: str) -> str | None:
        """The .txt of the same name: under `labels` in place of the last `images`, or beside the image."""
        parts = (posixpath.splitext(image)[0] + ".txt").split("/")
        places = [at for at, part in enumerate(parts) if part.lower() == "images"][-1:]
        moved = [[*parts[:at], word, *parts[at + 1 :]] for at in places for word in ("labels", "Labels")]
        return next((name for name in map("/".join, [*moved, parts]) if name in self._files), None)

    def _find(self, written: str, folders: Sequence[str], root: str = "") -> str | None:
        own, parts = _parts(written), _parts(posixpath.join(root, written))
        # The end that fits must still name the split, or a missing `test/images` would become `images`.
        shortest = next((length for length, part in enumerate(own[:-4:-1], 1) if _names_a_split(part)), len(own[:1]))
        bases = [base for folder in folders for base in (PurePosixPath(folder), *PurePosixPath(folder).parents)]
        names = (str(base.joinpath(*parts[start:])) for start in range(len(parts) - shortest + 1) for base in bases)
        return next((name for name in names if name in self._files or name in self._images_under), None)


def _parts(path: str) -> list[str]:
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".", "..")]


def _names_a_split(part: str) -> bool:
    return not part.lower().endswith(kdkit.IMAGE_EXTENSIONS) and kdkit.split_in_name(part) is not None


def text_of(tree: kdkit.FileTree, name: str) -> str:
    content = tree.read(name)
    return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")
