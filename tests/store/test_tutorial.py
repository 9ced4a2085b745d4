"""docs/service-tutorial.md, with the settings of its Compose file."""

import os
import re
import signal
import string
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import httpx
import pytest
import yaml
from conftest import free_port, running_service
from helpers import ROOT
from waiting import eventually

import fusecost

from .steps import answering

pytestmark = pytest.mark.skipif(not find_spec("tvm"), reason="needs apache-tvm")
STEPS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "service-tutorial.md").read_text(), re.DOTALL)
COMPOSE = yaml.safe_load((ROOT / "examples" / "service" / "compose.yaml").read_text())
SECRETS = {"DATABASE_PASSWORD": "sesame", "FUSECOST_TOKEN": "ask", "FUSECOST_WRITE_TOKEN": "write"}


def test_from_an_empty_store_to_a_rollback(postgres, tmp_path):
    stated = COMPOSE["services"]["second"]["environment"]
    settings = {name: string.Template(value.replace(":?", "")).substitute(SECRETS) for name, value in stated.items()}
    assert settings["FUSECOST_STORE"].startswith("postgresql://")
    settings |= {
        "FUSECOST_STORE": postgres.new_database(),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    script = "".join(STEPS).replace("8000", str(free_port())).replace("FUSECOST_STORE=store ", "")
    script = 'fusecost() { python -m fusecost "$@"; }\n' + script.replace("fusecost serve", "python -m fusecost serve")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    with (
        running_service(env=os.environ | settings, stderr=subprocess.DEVNULL) as url,
        (tmp_path / "printed").open("w") as printed,
    ):
        shell = subprocess.Popen(
            ["bash", "-ec", script], cwd=tmp_path, env=os.environ | settings, stdout=printed, start_new_session=True
        )
        try:
            assert shell.wait() == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        first, second = (fusecost.load_model(tmp_path / f"{name}.model").info.digest for name in ("first", "second"))
        with httpx.Client(base_url=url, headers={"Authorization": "Bearer ask"}, timeout=60) as replica:
            eventually(lambda: answering(replica, None) == first)
            assert [move["digest"] for move in replica.get("/v1/history").json()["moves"]] == [first, second, first]
    for words in (
        "the results agree",
        f'fusecost_model_error{{digest="{first}",model="tvm"}}',
        "refused, with status 1",
    ):
        assert words in (tmp_path / "printed").read_text()
