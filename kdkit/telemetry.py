"""Turns off the usage reports that libraries send to their vendors by default."""

import os
import sys

OPT_OUTS = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}


def disable_telemetry() -> None:
    """A variable that the user has set keeps its value."""
    # Hugging Face's client reads its variable once, and the caller may have imported it already.
    if "HF_HUB_DISABLE_TELEMETRY" not in os.environ and (hub := sys.modules.get("huggingface_hub.constants")):
        vars(hub)["HF_HUB_DISABLE_TELEMETRY"] = True
    for name, value in OPT_OUTS.items():
        os.environ.setdefault(name, value)
