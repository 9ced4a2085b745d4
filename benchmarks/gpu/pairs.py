"""Times changes to the marks on whole programs, each beside the kernels that it replaces, into a data set of pairs."""

import argparse
from math import inf

from timing_step import run_step

from fusecost.measure.choosing.by_model import built_in_suite
from fusecost.measure.runner import Runner
from fusecost.measure.survey import Extent, survey_programs
from fusecost.model.shipped import default_model
from fusecost.model.storage import load_model

CHANGES = 7  # to each program


def main(args: argparse.Namespace, runners: list[Runner]) -> None:
    name = default_model(args.device)
    survey_programs(built_in_suite(name), load_model(name), runners, args.folder, Extent(inf, CHANGES, inf))


if __name__ == "__main__":
    run_step(main, __doc__)
