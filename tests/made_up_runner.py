"""A runner within the test's own process."""

from fusecost.measure.runner import USERS


class MadeUpRunner:
    """A subclass has `answer(graph)`."""

    description = USERS

    def describe(self):
        return self.description

    def time(self, batch, seconds):
        return {key: self.answer(graph) for graphs in batch for key, graph in graphs.items()}
