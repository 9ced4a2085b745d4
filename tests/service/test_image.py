"""The Dockerfile's command and health check, run as local processes on loopback."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
from conftest import running_service

DOCKERFILE = (Path(__file__).parents[2] / "Dockerfile").read_text()
HEALTH_CHECK, COMMAND = map(json.loads, re.findall(r"CMD (\[.*\])", DOCKERFILE))


@contextmanager
def container(log, **variables):
    assert COMMAND[:6] == ["fusecost", "serve", "--host", "0.0.0.0", "--port", "8000"]
    with log.open("w") as file, running_service(*COMMAND[6:], env=os.environ | variables, stderr=file) as url:
        subprocess.run([sys.executable, "-c", HEALTH_CHECK[2].replace("http://127.0.0.1:8000", url)], check=True)
        yield url


def status(url, **headers):
    return httpx.get(f"{url}/v1/models", headers=headers).status_code


def test_the_image_starts_closed_and_says_how_to_open_it(tmp_path):
    with container(tmp_path / "log") as url:
        lines = map(json.loads, (tmp_path / "log").read_text().splitlines())
        [made] = [line for line in lines if line["event"] == "token made"]
        assert "FUSECOST_TOKEN" in made["message"]
        assert (status(url), status(url, Origin="http://site.example")) == (401, 401)
        assert status(url, Authorization=f"Bearer {made['token']}") == 200


def test_a_given_token_is_required_and_never_logged(tmp_path):
    with container(tmp_path / "log", FUSECOST_TOKEN="given-token") as url:
        assert (status(url), status(url, Authorization="Bearer given-token")) == (401, 200)
    assert "given-token" not in (tmp_path / "log").read_text()


def test_the_image_can_be_opened_to_all_but_web_pages(tmp_path):
    with container(tmp_path / "log", FUSECOST_NO_AUTH="1", FUSECOST_ALLOW_HOST="localhost") as url:
        assert (status(url), status(url, Origin="http://site.example")) == (200, 403)
