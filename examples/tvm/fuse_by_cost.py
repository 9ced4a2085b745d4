"""A Relax pass in the place of FuseOps, which gets its groups from `fusecost serve`."""

import json
import os
from urllib.request import Request, urlopen

import tvm
from own_kernels import own_kernels
from relax_graph import Traced
from relax_kernels import with_groups


def fuse_by_cost(url, **options):
    """It runs before LegalizeOps, while calls still name their ops."""

    @tvm.transform.module_pass(opt_level=0, name="FuseByCost")
    def fuse(module, _):
        traced = Traced(module["main"])
        starts_from_theirs = options.get("cautious") or options.get("strategy") == "amend"
        graph = traced.graph | ({"fused": own_kernels(module, traced)} if starts_from_theirs else {})
        body = json.dumps({"graph": graph, "options": options}).encode()
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ.get('FUSECOST_TOKEN')}"}
        with urlopen(Request(f"{url}/v1/plan", body, headers), timeout=60) as answer:
            return with_groups(module, traced, json.load(answer)["groups"])

    return fuse
