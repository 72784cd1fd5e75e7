"""The soak, for a few seconds."""

import re
import subprocess
import sys
from pathlib import Path

SOAK = Path(__file__).parents[2] / "tools/soak.py"


def test_a_crowd_of_which_a_third_misbehaves_harms_no_good_request_and_leaks_nothing(binary):
    options = [f"--binary={binary}", "--seconds=4", "--connections=150", "--no-bounds"]
    result = subprocess.run([sys.executable, SOAK, *options], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    for happening in ("good requests", "disconnects", "stalls", "rubbish", "preemptions"):
        assert re.search(f"{happening}: [1-9]", result.stdout)
