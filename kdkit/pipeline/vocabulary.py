"""Matches a model's classes to the data's, by name."""

from collections import defaultdict
from collections.abc import Sequence

from kdkit.errors import KdkitError, first_few
from kdkit.text_tables import plain_name

# A vocabulary of the data's size that has this share of its names was surely meant to be the same one.
MEANT_TO_MATCH_FROM = 0.5


def matching_columns(own: Sequence[str] | None, width: int, wanted: Sequence[str]) -> list[int] | None:
    """Where each of the data's classes is among a model's logits, or None if some are not there.

    A model that does not name its classes is taken to have the data's, if it has as many.
    """
    if own is None or list(own) == list(wanted):
        return list(range(width)) if width == len(wanted) else None
    if own and len(own) != width:
        raise KdkitError(f"{len(own)} classes are named for it, but it gives {width} logits")
    exact, loose = {name: column for column, name in enumerate(own)}, defaultdict(list)
    for column, name in enumerate(own):
        loose[plain_name(name)].append(column)
    found = [[exact[name]] if name in exact and len(exact) == len(own) else loose[plain_name(name)] for name in wanted]
    if not (wanted and all(found)):
        return None
    if repeated := [name for name, columns in zip(wanted, found, strict=True) if len(columns) > 1]:
        raise KdkitError(f"several of its classes are named {first_few(repeated)}; tell them apart with `classes`")
    return [columns[0] for columns in found]


def describe_mismatch(own: Sequence[str] | None, shape: Sequence[int], wanted: Sequence[str]) -> str:
    if own is None:
        return f"its logits have the shape {list(shape)}, and the data has {len(wanted)} classes"
    if not own:
        return "it has no trained head"
    known = set(map(plain_name, own))
    unknown = [name for name in wanted if plain_name(name) not in known]
    cause = f"its {len(own)} classes ({first_few(own, 3)}) lack the data's {first_few(unknown)}"
    if len(own) < 2 * len(wanted) and len(unknown) <= (1 - MEANT_TO_MATCH_FROM) * len(wanted):
        raise KdkitError(f"{cause}. Correct the names with `classes`, or set `features_only: true`")
    return cause
