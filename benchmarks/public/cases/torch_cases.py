"""Every PyTorch case. Each is one graph with static shapes, and needs no gradients."""

from . import Case, torch_geometry, torch_known, torch_libraries, torch_reports

CASES: dict[str, Case] = torch_reports.CASES | torch_libraries.CASES | torch_geometry.CASES | torch_known.CASES
