"""Compiles the core into the wheel."""

import runpy
import sysconfig
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BUILD = runpy.run_path(str(Path(__file__).parent / "src" / "fusecost" / "support" / "native" / "build.py"))


class CompileCore(BuildHookInterface):
    def dependencies(self):
        return [] if BUILD["system_compiler"]() else ["ziglang"]

    def initialize(self, version, build_data):
        library = BUILD["build"]()
        if version != "editable":
            build_data["force_include"][str(library)] = f"fusecost/support/native/{library.name}"
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")
