"""Compiles the C libraries into a wheel, once for each instruction set of this kind of machine."""

import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

sys.path.insert(0, str(Path(__file__).parent))

from nmtkit.engine.compiler import attempts_for, compile_library, file_name, library_names
from nmtkit.engine.isa import machine_instruction_sets


class CompileLibraries(BuildHookInterface):
    def initialize(self, version, build_data):
        if version == "editable":  # a checkout compiles what it needs, again whenever the C changes
            return
        self._folder = tempfile.TemporaryDirectory()
        jobs = [(name, one) for name in library_names() for one in machine_instruction_sets()]
        with ThreadPoolExecutor() as pool:
            built = [path for path in pool.map(lambda job: self._compile(*job), jobs) if path]
        build_data["force_include"] |= {str(path): f"nmtkit/engine/built/{path.name}" for path in built}
        if built:
            build_data["pure_python"] = False
            build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")

    def _compile(self, name, instruction_set):
        path = Path(self._folder.name, file_name(name, instruction_set))
        try:
            compile_library(name, path, attempts_for(name, instruction_set))
        except OSError as error:
            self.app.display_warning(f"{path.name} is left out: {error}")
            return None
        return path
