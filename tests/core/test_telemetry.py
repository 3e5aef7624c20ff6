"""No library reports usage to its vendor unless the user asks for that."""

import os
import subprocess
import sys

import pytest

from kdkit.telemetry import OPT_OUTS

USER_AGENT = "from huggingface_hub.utils import build_hf_headers; print(build_hf_headers()['user-agent'])"


@pytest.mark.parametrize(
    ("first", "chosen", "is_reported"),
    [("os", {}, False), ("huggingface_hub.constants", {}, False), ("os", {"HF_HUB_DISABLE_TELEMETRY": "0"}, True)],
)
def test_hugging_faces_client_says_nothing_of_this_machine(first, chosen, is_reported):
    environment = {name: value for name, value in os.environ.items() if name not in OPT_OUTS} | chosen
    code = f"import {first}; from kdkit.registry import Registry; Registry(); {USER_AGENT}"
    assert (
        "torch/" in subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    ) == is_reported
