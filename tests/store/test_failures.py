import json
import os
import shutil
import sqlite3
from contextlib import closing
from time import sleep

import httpx
import psutil
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from conftest import free_port, running_service, service_process
from helpers import FIXTURES
from store_soak import soak
from waiting import eventually

from fusecost.service.access import Access
from fusecost.service.promoted import HUNG_SECONDS
from fusecost.store.batches import Batch, PackedGraph, add_batch, datasets
from fusecost.store.database import Database
from fusecost.store.errors import StoreFullError
from fusecost.store.tables import METADATA

from .steps import CHAIN, ROWS, answering, pulled, saved_model, send


def test_the_migrations_make_the_tables_that_the_code_uses(store):
    with closing(Database(store)) as database, database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), METADATA) == []


def test_a_stored_version_1_opens_whole(cli, tmp_path):
    shutil.copytree(FIXTURES / "store-v1", store := tmp_path / "store")
    dataset = pulled(cli, store, "board", tmp_path / "d")
    assert (len(dataset.timings()), len(dataset.refusals()), dataset.target.description["device"]) == (3, 1, "board 3")
    assert cli("pull", "team", "--model", "-o", tmp_path / "m", "--store", store)[0] == 0
    assert (tmp_path / "m").read_bytes() == (FIXTURES / "model-v1-ascend.model").read_bytes()


def test_a_store_that_cannot_be_used_gets_one_line(cli, tmp_path):
    cli("history", "--store", tmp_path / "newer")
    with closing(sqlite3.connect(tmp_path / "newer" / "store.sqlite")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '99'")
    (tmp_path / "damaged").mkdir()
    (tmp_path / "damaged" / "store.sqlite").write_text("text" * 100)
    causes = {
        tmp_path / "newer": "store version '99'",
        tmp_path / "damaged": "not a database",
        tmp_path / "damaged" / "store.sqlite": "is a file",
        "postgresql://me:open@sesame@127.0.0.1/db": "write it as %40",
        "mysql://somewhere/db": "not mysql://",
        f"postgresql://me:sesame@127.0.0.1:{free_port()}/db": "cannot be used",
    }
    for store, cause in causes.items():
        status, _, errors = cli("history", "--store", store)
        assert (status, errors.count("\n"), cause in errors, "sesame" in errors) == (2, 1, True, False), errors


def test_past_its_limit_a_store_refuses_a_batch_whole(new_store):
    batch = Batch("d", None, {}, PackedGraph.of(CHAIN), {"timings": ROWS, "pairs": []})
    with closing(Database(new_store(), most_bytes=2000)) as database:
        added = []
        with pytest.raises(StoreFullError, match="--max-store-bytes"):
            added.extend(add_batch(database, batch, lambda _: {}) for _ in range(100))
        assert datasets(database)[0]["rows"] == len(ROWS) * len(added) > 0


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux")
def test_a_full_disk_refuses_cleanly_and_recovers(cli, tmp_path):
    store, rows = tmp_path / "store", [{"nodes": ["a"], "time_us": 1 + at / 7} for at in range(5000)]
    with (
        service_process("--store", store, "--log-level", "error") as (url, process),
        httpx.Client(base_url=url, timeout=60) as service,
    ):
        statuses = [send(service, "d", rows).status_code]
        for most_bytes, count in ((300_000, 12), (psutil.RLIM_INFINITY, 1)):
            for child in psutil.Process(process.pid).children():
                child.rlimit(psutil.RLIMIT_FSIZE, (most_bytes, psutil.RLIM_INFINITY))
            statuses += [send(service, "d", rows).status_code for _ in range(count)]
            assert answering(service, None)
    assert (set(statuses), statuses[-2:]) == ({200, 507}, [507, 200])
    assert len(pulled(cli, store, "d", tmp_path / "d").timings()) == len(rows) * statuses.count(200)


def test_whoever_may_ask_may_not_write(tmp_path):
    tokens = {"FUSECOST_TOKEN": "ask", "FUSECOST_WRITE_TOKEN": "write"}
    with running_service("--store", tmp_path, env=os.environ | tokens) as url:
        for token, asking, writing in (("wrong", 401, 401), ("ask", 200, 403), ("write", 200, 422)):
            with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=60) as service:
                assert service.get("/v1/history").status_code == asking
                assert {
                    service.post(f"/v1/{route}", json={}).status_code for route in ("timings", "plans", "tuned")
                } == {writing}


def test_without_its_own_token_only_plain_loopback_takes_writes(cli, monkeypatch):
    exposed = Access(is_on_loopback=False), Access(token="ask"), Access(is_behind_proxy=True)
    assert [each.takes_writes for each in (Access(), *exposed)] == [True, False, False, False]
    for variable in ("FUSECOST_TOKEN", "FUSECOST_WRITE_TOKEN"):
        monkeypatch.setenv(variable, "same")
    status, _, errors = cli("serve", "--port", free_port())
    assert (status, "must differ" in errors) == (2, True)


def test_a_service_goes_on_answering_while_its_database_is_down(postgres, cli, tmp_path):
    store, digest = postgres.new_database(), saved_model(tmp_path / "m")
    cli("promote", tmp_path / "m", "--as", "team", "--store", store)
    with (
        (tmp_path / "log").open("w") as log,
        running_service("--store", store, stderr=log) as url,
        httpx.Client(base_url=url, timeout=60) as service,
    ):
        with postgres.hanging():
            sleep(HUNG_SECONDS + 2)  # a request that came sooner would wait for the store
            assert "fusecost_store_up 0" in service.get("/metrics").text
            assert service.post("/v1/plan", json={"graph": CHAIN, "model": "team"}).is_success
        postgres.crash()
        try:
            assert answering(service, "team") == digest
            assert service.post("/v1/plan", json={"graph": CHAIN, "model": "team"}).is_success
            assert service.get("/v1/tuned?graph=g&compiler=c&device=d&threads=1").json()["results"] == []
            assert send(service, "d").json()["type"] == "urn:fusecost:store-unavailable"
            assert "fusecost_store_up 0" in service.get("/metrics").text
        finally:
            postgres.start()
        eventually(lambda: send(service, "d").is_success)
    lines = (tmp_path / "log").read_text()
    assert "sesame" not in lines
    assert all(map(json.loads, lines.splitlines()))


def test_two_replicas_that_are_killed_lose_and_double_nothing(postgres):
    outcome = soak(postgres, seconds=0)
    assert (outcome.lost, outcome.doubled) == (0, 0)
    assert outcome.acknowledged > 0
    assert outcome.retries > 0
