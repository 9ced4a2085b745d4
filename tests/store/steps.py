from dataclasses import replace

from helpers import chain_of
from prometheus_client.parser import text_string_to_metric_families

import fusecost
from fusecost.model.analytical import Roofline
from fusecost.model.storage import with_digest
from fusecost.training.dataset import read_dataset

CHAIN = chain_of(["a", "b", "c"])
ROWS = [{"nodes": ["a"], "time_us": 3}, {"nodes": ["b"], "time_us": 4.5}, {"nodes": ["a", "b"], "time_us": 5}]


def send(service, dataset, timings=ROWS, **more):
    graph = {} if "graph_id" in more else {"graph": CHAIN}
    return service.post("/v1/timings", json={"dataset": dataset, "timings": timings} | graph | more)


def pulled(cli, store, name, folder):
    status, _, errors = cli("pull", name, "-o", folder, "--store", store)
    assert status == 0, errors
    return read_dataset(folder)


def saved_model(path, slower=1.0):
    """The shipped one for the H200, with its prices so many times as high. Returns its digest."""
    model = fusecost.load_model("inductor-h200")
    roofline = model.predictor.roofline
    prices = {term: price * slower for term, price in roofline.prices.items()}
    predictor = replace(model.predictor, roofline=Roofline(prices, roofline.overlap, roofline.scalings))
    model = with_digest(replace(model, predictor=predictor, info=replace(model.info, name="inner")))
    fusecost.save_model(model, path)
    return model.info.digest


def answering(service, model):
    answer = service.post("/v1/score", json={"graph": CHAIN, "candidates": [{"nodes": ["a"]}], "model": model})
    return answer.json()["model"]["digest"] if answer.is_success else None


def gauges(service, model):
    samples = [
        sample for family in text_string_to_metric_families(service.get("/metrics").text) for sample in family.samples
    ]
    return {
        each.name.removeprefix("fusecost_model_"): each.value for each in samples if each.labels.get("model") == model
    }
