"""For tests of what happens first in a process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path


def run_python(code, **environment):
    """Runs `code` in a new interpreter, and gives what it printed."""
    finds_support = f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n"
    result = subprocess.run(
        [sys.executable, "-c", finds_support + textwrap.dedent(code)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
