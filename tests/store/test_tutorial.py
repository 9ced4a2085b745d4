"""docs/tutorials/service.md, with the settings of its Compose file."""

import os
import string
import subprocess
from importlib.util import find_spec

import httpx
import pytest
import yaml
from conftest import running_service
from helpers import ROOT
from manual import blocks, follow
from waiting import eventually

import fusecost

from .steps import answering

pytestmark = pytest.mark.skipif(not find_spec("tvm"), reason="needs apache-tvm")
COMPOSE = yaml.safe_load((ROOT / "examples" / "service" / "compose.yaml").read_text())
SECRETS = {"DATABASE_PASSWORD": "sesame", "FUSECOST_TOKEN": "ask", "FUSECOST_WRITE_TOKEN": "write"}


def test_from_an_empty_store_to_a_rollback(postgres, tmp_path):
    stated = COMPOSE["services"]["second"]["environment"]
    settings = {name: string.Template(value.replace(":?", "")).substitute(SECRETS) for name, value in stated.items()}
    assert settings["FUSECOST_STORE"].startswith("postgresql://")
    settings["FUSECOST_STORE"] = postgres.new_database()
    script = "".join(blocks("tutorials/service.md")).replace("FUSECOST_STORE=store ", "")
    with running_service(env=os.environ | settings, stderr=subprocess.DEVNULL) as url:
        printed = follow(script, tmp_path, settings)
        first, second = (fusecost.load_model(tmp_path / f"{name}.model").info.digest for name in ("first", "second"))
        with httpx.Client(base_url=url, headers={"Authorization": "Bearer ask"}, timeout=60) as replica:
            eventually(lambda: answering(replica, None) == first)
            assert [move["digest"] for move in replica.get("/v1/history").json()["moves"]] == [first, second, first]
    for words in (
        "the results agree",
        f'fusecost_model_error{{digest="{first}",model="tvm"}}',
        "refused, with status 1",
    ):
        assert words in printed
