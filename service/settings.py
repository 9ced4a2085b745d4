"""What a service is started with; docs/operating.md explains each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 8000
    workers: int = 1
    model: tuple[str, ...] = ()
    model_dir: str | None = None
    rules: tuple[str, ...] = ()
    no_auth: bool = False
    log_level: str = "info"
    planners: int = 2  # processes of each worker
    max_waiting: int = 64  # long requests that a worker holds at once
    max_body_bytes: int = 2**27
    max_graph_nodes: int = 200_000
    max_candidates: int = 100_000
    max_rank: int = 64
    max_seconds: float = 120
    cache_bytes: int = 2**29

    @property
    def max_json_values(self) -> int:
        """A value can take 30 times its text's size in memory, so the size of a body is not bound enough."""
        return 40 * max(self.max_graph_nodes, 2 * self.max_candidates, 10_000)
