"""A compiler whose timer does what each graph's name says."""

import os
import sys
import time

import fusecost


class Flaky(fusecost.Compiler):
    name = "flaky"

    def timer(self, threads):
        return self

    def machine(self):
        return {}

    def time(self, batch, progress):
        fates = {job: graph.name for rivals in batch for job, graph in rivals.items()}
        for job, fate in fates.items():
            progress.touching([job])
            if fate == "crashes":
                os.abort()
            if fate == "hangs":
                time.sleep(600)
        progress.touching(list(fates))
        if "breaks the build" in fates.values():
            sys.exit("no such header")
        progress.timed(dict.fromkeys(fates, len(fates)))
