"""What a service is started with; docs/operating.md explains each."""

from dataclasses import dataclass

from fusecost.support.options import check_options, option

TOKEN_VARIABLE, WRITE_TOKEN_VARIABLE = "FUSECOST_TOKEN", "FUSECOST_WRITE_TOKEN"
_LEVELS = ("debug", "info", "warning", "error")


@dataclass(frozen=True)
class Settings:
    host: str = option("text", "127.0.0.1", "the address to listen on")
    port: int = option("count", 8000, "the port", least=0, most=65535)
    workers: int = option("count", 1, "processes that answer", least=1, most=1024)
    model: tuple[str, ...] = option("names", (), "a model's name or file to serve; the first is the default")
    model_dir: str | None = option("text", None, "a folder of .model files, reread as they change", metavar="FOLDER")
    store: str | None = option("text", None, "a folder or a database's URL, for timings and promoted models")
    rules: tuple[str, ...] = option("names", (), "a TOML rule set to offer by name", metavar="FILE")
    no_auth: bool = option("switch", False, "serve other machines without FUSECOST_TOKEN")
    make_token: bool = option("switch", False, "with neither FUSECOST_TOKEN nor --no-auth, make up a token and log it")
    allow_host: tuple[str, ...] = option(
        "names", (), "a name that a proxy serves it under; * is a wildcard", metavar="NAME"
    )
    log_level: str = option("text", "info", "info logs every request", choices=_LEVELS)
    planners: int = option("count", 2, "plans that each worker runs at once", least=1, most=1024)
    max_waiting: int = option("count", 64, "long requests that each worker holds at once", least=1)
    max_body_bytes: int = option("bytes", 2**27, "of a request, once unpacked")
    max_graph_nodes: int = option("count", 200_000, "of a graph", least=1)
    max_candidates: int = option("count", 100_000, "or feature rows or timings, in a request", least=1)
    max_rank: int = option("count", 64, "of a tensor", least=1)
    max_seconds: float = option("number", 120, "for a plan, or a batch of scores", least=1e-9, most=10**8, metavar="S")
    max_stall_seconds: float = option("number", 30, "for more of a body to come", least=1e-3, most=10**8, metavar="S")
    max_store_bytes: int = option("bytes", 2**34, "of all that callers have sent to the store")
    cache_bytes: int = option("bytes", 2**29, "about how much each process keeps of graphs")

    def __post_init__(self) -> None:
        check_options(self)

    @property
    def max_json_values(self) -> int:
        """A value can take 30 times its text's size in memory, so the size of a body is not bound enough."""
        return 40 * max(self.max_graph_nodes, 2 * self.max_candidates, 10_000)
