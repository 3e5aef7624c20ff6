"""Says how many people and files were found, used and left out, and why."""

from collections import Counter
from collections.abc import Collection, Mapping

import kdkit
from kdkit_pose.people import Reading


def account_for(reading: Reading, tree: kdkit.FileTree, images: Collection[str]) -> list[str]:
    """`images` are the files in which somebody is used."""
    parts, lines = reading.splits.values(), []
    for noun, detected in (("People", False), ("Detector's boxes", True)):
        if chosen := [part for part in parts if part.detected == detected]:
            left_out = sum((part.left_out for part in chosen), Counter[str]())
            lines.append(_sentence(noun, sum(len(part.people) for part in chosen), left_out))
    unused = sorted(set(tree.names) - {*images, *reading.files})
    spare = [name for name in unused if name.lower().endswith(kdkit.IMAGE_EXTENSIONS)]
    others = sorted(set(unused) - set(spare))
    reasons = {
        f"showing nobody who is used ({kdkit.first_few(spare, 3)})": len(spare),
        f"not read, being neither an image nor the annotations of a split ({kdkit.first_few(others, 3)})": len(others),
    }
    lines.append(_sentence("Files", len(tree.names) - len(unused), reasons))
    return list(dict.fromkeys([*lines, *reading.remarks, *(remark for part in parts for remark in part.remarks)]))


def _sentence(noun: str, used: int, left_out: Mapping[str, int]) -> str:
    lost, why = sum(left_out.values()), "; ".join(f"{count} {why}" for why, count in left_out.items() if count)
    return f"{noun}: {used + lost} found, {used} used" + (f", {lost} left out: {why}." if lost else ".")
