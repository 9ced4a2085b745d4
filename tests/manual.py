"""Runs the commands in the manual's pages."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from conftest import free_port
from helpers import ROOT


def blocks(page, language="sh"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def follow(script, folder, variables=None):
    """As in a clone. Returns all that it printed, once every command has succeeded."""
    for part in ROOT.glob("[a-z]*/"):
        (folder / part.name).symlink_to(part)
    script = re.sub(r"^fusecost ", "python -m fusecost ", script, flags=re.MULTILINE).replace("8000", str(free_port()))
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with (folder / "printed").open("w") as printed:
        how = {"cwd": folder, "env": os.environ | path | (variables or {}), "start_new_session": True}
        shell = subprocess.Popen(["bash", "-ec", script], stdout=printed, stderr=printed, **how)
    try:
        assert shell.wait() == 0, (folder / "printed").read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return (folder / "printed").read_text()
