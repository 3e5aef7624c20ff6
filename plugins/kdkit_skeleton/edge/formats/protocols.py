"""pyskl's and MMAction2's lists of splits. One file may divide its clips in several ways, such as xsub and xview."""

import re
from typing import Any, Dict, List, Optional, Sequence, Set, Tuple

from .pickles import unwrapped

_SPLIT = re.compile("(?P<train>train(?:ing)?)|(?P<val>e?val(?:idation|id)?)|(?P<test>test(?:ing)?)")
UNNAMED = "default"  # the protocol of lists that are called just `train` or `val`

Lists = List[Tuple[str, str, List[str]]]
"""Each one's protocol, split and clips."""


def assign_splits(given: Any, names: Sequence[str], clips: Sequence[Dict[str, Any]], protocol: Optional[str]) -> None:
    """Gives each clip its `split`, or says why it is `left_out`, or its `fault`."""
    lists, unread = _lists(given)
    if not lists:
        return
    protocols = sorted({own for own, _, _ in lists})
    if protocol is not None:
        if protocol.lower() not in protocols:
            raise ValueError("its protocols are {}, and `data.protocol` is {}".format(", ".join(protocols), protocol))
        covered = {split for own, split, _ in lists if own == protocol.lower()}
        # As in `train`, `test1` and `test2`, where both protocols train on the same clips.
        shared = UNNAMED if "train" not in covered else None
        lists = [one for one in lists if one[0] == protocol.lower() or (one[0] == shared and one[1] not in covered)]
    splits: Dict[str, Set[str]] = {}
    for _, split, listed in lists:
        for name in listed:
            splits.setdefault(name, set()).add(split)
    if protocol is None and len(protocols) > 1 and any(len(own) > 1 for own in splits.values()):
        raise ValueError(
            "it divides its clips in {} ways, {}; choose one with `data.protocol`".format(
                len(protocols), " or ".join(protocols)
            )
        )
    for name, clip in zip(names, clips):
        clip["options_used"] = clip.get("options_used", []) + ["protocol"] * (protocol is not None)
        if name not in splits:
            clip["left_out"] = "in none of the file's lists of splits" + (" for " + protocol if protocol else "")
        elif len(splits[name]) > 1:
            clip["fault"] = "it must be in the lists of one split, and is in: " + ", ".join(sorted(splits[name]))
        else:
            clip["split"] = min(splits[name])
    clips[0]["not_read"] = {
        "Listed in a split, with no annotation": sorted(set(splits) - set(names)),
        "Lists that are of no one split, not read": unread,
    }


def _lists(given: Any) -> Tuple[Lists, List[str]]:
    lists, unread = [], []
    for key, names in given.items() if isinstance(given, dict) else ():
        found, names = list(_SPLIT.finditer(str(key).lower())), unwrapped(names)
        names = names.tolist() if hasattr(names, "tolist") else names
        if len(found) == 1 and isinstance(names, (list, tuple, set)):
            protocol = _SPLIT.sub("", str(key).lower()).strip("_-. ") or UNNAMED
            lists.append((protocol, str(found[0].lastgroup), [str(n) for n in names if isinstance(n, (str, int))]))
        else:
            unread.append(str(key))
    return lists, unread
