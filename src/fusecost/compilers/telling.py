"""Tells a backend's user what has become of a graph: in a report, on a page, or in the program's summary."""

import logging
import os
import sys
from itertools import count
from pathlib import Path

from fusecost.compilers.decision import Decision
from fusecost.compilers.summary import SUMMARY
from fusecost.graph.types import Graph
from fusecost.measure.tuning.tuner import NOT_TIMED, NOT_WORTH
from fusecost.model.cost_model import CostModel
from fusecost.report.account import Account, account_lines, row_of
from fusecost.search.climbing.amend import starting_plan
from fusecost.search.climbing.steps import Step, Values
from fusecost.search.options import Options
from fusecost.search.partition import with_only_marks
from fusecost.search.planning import Outcome
from fusecost.search.reporting import report
from fusecost.search.task import Task
from fusecost.support.files import write_whole
from fusecost.support.prose import printable
from fusecost.support.warning import warn_once

_log = logging.getLogger("fusecost")
_page_numbers = count(1)


def warn_left(function: str, why: str) -> None:
    _log.warning(*account_lines(Account(function, why=why), None))


class Teller:
    def __init__(
        self, model: CostModel | None, reports: bool, pages: Path | None, is_asked_for: bool, is_frozen: bool = False
    ) -> None:
        """Where tuning `is_asked_for`, a graph that gets none is warned of even with no report."""
        self._model, self._reports, self._pages, self._is_asked_for = model, reports, pages, is_asked_for
        self._is_frozen = is_frozen

    @property
    def shows_lines(self) -> bool:
        """Of the user's source."""
        return bool(self._reports or self._pages)

    @property
    def sees_every_graph(self) -> bool:
        """So a compiler's cache must not keep one from it. A frozen run is for use, and does without a whole table."""
        return self.shows_lines or (SUMMARY.is_on and bool(SUMMARY.export or not self._is_frozen))

    def tell(self, graph: Graph, decision: Decision) -> bool:
        """Whether the user has been told in words."""
        _log.info("marks for %s: %s", graph.name, dict(decision.marks))
        is_untried = decision.is_provisional or (decision.why in (NOT_WORTH, NOT_TIMED) and not self._is_frozen)
        try:
            if self._reports or SUMMARY.is_on:
                account = Account(graph.name, self._steps(graph, decision), decision.is_recalled, decision.why)
                self._give(account._replace(comparison=decision.comparison), graph, decision)
            elif is_untried and self._is_asked_for:
                _log.warning(printable(f"fusecost did not tune {graph.name}: {decision.why}"))
            if self._pages and self._model:
                self._write_page(graph, decision, self._model, self._pages)
        except Exception as error:
            warn_once("fusecost could not report on a graph", repr(error))
        return self._reports or SUMMARY.is_on or (is_untried and self._is_asked_for)

    def refuse(self, function: str, why: str) -> None:
        """For a graph that may not be changed at all."""
        self._give(Account(function, why=why))
        if self._is_asked_for:
            warn_left(function, why)
        else:
            warn_once(f"fusecost left a function to its compiler: {why}", printable(function))

    def pass_over(self, function: str) -> None:
        """For one that has no kernel to look into. JAX compiles hundreds of such, one for each op outside `jit`."""
        if SUMMARY.is_on:
            SUMMARY.add_plain(function)

    def _give(self, account: Account, graph: Graph | None = None, decision: Decision | None = None) -> None:
        if self._reports:
            print("\n".join(account_lines(account, graph)), file=sys.stderr)
        if SUMMARY.is_on:
            SUMMARY.add(row_of(account), decision.result if decision else None)

    def _steps(self, graph: Graph, decision: Decision) -> tuple[Step, ...]:
        if not decision.marks or decision.result:
            return decision.result.steps if decision.marks and decision.result else ()
        if self._model is None:  # a service has it
            return (Values(graph).plain_step(decision.marks, decision.gain_us),)
        return Values(graph).predicted_steps(Task(graph, self._model, Options()), decision.marks)

    def _write_page(self, graph: Graph, decision: Decision, model: CostModel, folder: Path) -> None:
        from fusecost.report.pages import page
        from fusecost.report.plan_view import Subject, plan_view

        task = Task(graph, model, Options(strategy="amend"))
        plan = starting_plan(task)
        offered = {(edit.kind.tensor_of(plan, edit.node), edit.name) for at in plan.at for edit in plan.edits_in(at)}
        plan.make_all(plan.edits_to(dict(offered.intersection(decision.marks.items()))))  # type: ignore[arg-type]
        if groups := with_only_marks(plan.groups(), plan.marks):
            name = f"graph-{os.getpid()}-{next(_page_numbers)}"
            view = plan_view(Outcome(task, groups, report(task, groups)), model, Subject(graph.name))
            try:
                write_whole(folder / f"{name}.html", page("plan", view))
            except OSError as error:
                warn_once(f"fusecost could not write a page into {folder}", error.strerror)
