"""Each test of a store runs on SQLite, and on PostgreSQL where that is installed."""

from importlib.util import find_spec

import httpx
import pytest
from conftest import running_service
from postgres import PG_CTL, running_postgres


@pytest.fixture(scope="session")
def postgres():
    if not (PG_CTL and find_spec("psycopg")):
        pytest.skip("needs PostgreSQL and the `postgres` extra")
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="package", params=["sqlite", "postgresql"])
def new_store(request, tmp_path_factory):
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_database
    return lambda: str(tmp_path_factory.mktemp("store") / "made when needed")


@pytest.fixture(scope="package")
def store(new_store):
    """Tests keep apart in it by their names for data sets and models."""
    return new_store()


@pytest.fixture(scope="package")
def service(store):
    with (
        running_service("--store", store, "--log-level", "error") as url,
        httpx.Client(base_url=url, timeout=60) as http,
    ):
        yield http
