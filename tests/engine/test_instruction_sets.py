"""Every build of the kernels, on this processor or under an emulator, and the choice among them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, nmtkit

from nmtkit.engine import compiler
from nmtkit.engine.isa import BY_MACHINE, machine_instruction_sets, supported_instruction_sets

BUILDS = {f"{machine}-{one.name}": (machine, one) for machine, sets in BY_MACHINE.items() for one in sets}
SIMDE = ["-include", ROOT / "tests" / "c" / "emulated_x86.h", "-O0"]
SANITIZERS = "-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
CHECKED_FILES = {
    "decoder": ("kernels/*.c", "decoder/*attention.c"),
    "training": ("training/matmul.c", "training/*_tiles.c"),
}


def need(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"{missing[0]} is not installed")


def sanitizer_runtimes():
    """libstdc++ has to be loaded before torch throws. The list is empty if gcc has no address sanitizer."""
    commands = (["gcc", f"-print-file-name={name}"] for name in ("libasan.so", "libstdc++.so"))
    paths = [subprocess.check_output(command, text=True).strip() for command in commands]
    return paths if all(Path(path).is_absolute() for path in paths) else []


def check_kernels(library, compile_command, emulator=()):
    files = [path for pattern in CHECKED_FILES[library] for path in compiler.SOURCES.glob(pattern)]
    files.append(ROOT / "tests" / "c" / f"{library}_check.c")
    subprocess.run([*compile_command, *files, "-pthread", "-fopenmp-simd", "-lm", "-o", "check"], check=True)
    result = subprocess.run([*emulator, "./check"], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr[-3000:]


@pytest.mark.parametrize("library", CHECKED_FILES)
@pytest.mark.parametrize(("machine", "instruction_set"), BUILDS.values(), ids=list(BUILDS))
def test_each_build_computes_what_plain_code_does(library, machine, instruction_set, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")  # a container may forbid the leak checker's tracing
    flags = [*compiler.FLAGS, *instruction_set.flags]
    if BY_MACHINE[machine] != machine_instruction_sets():
        need(f"{machine}-linux-gnu-gcc", f"qemu-{machine}")
        if instruction_set.name in ("avx512", "vnni"):
            pytest.skip("qemu has no AVX-512")
        trapping = "-O1", "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"
        command = [f"{machine}-linux-gnu-gcc", "-static", *flags, *trapping]
        check_kernels(library, command, [f"qemu-{machine}", "-cpu", "max"])
        return
    need("gcc")
    if instruction_set in supported_instruction_sets():
        check_kernels(library, ["gcc", *flags, *(SANITIZERS if sanitizer_runtimes() else ())])
    elif "AVX512_SKX" in instruction_set.features and Path("/usr/include/simde").exists():
        check_kernels(
            library, ["gcc", *SIMDE, *(["-DEMULATED_VNNI"] if instruction_set.name == "vnni" else [])]
        )
    else:
        pytest.skip("this processor lacks the instructions, and SIMDe cannot stand in")


@pytest.mark.parametrize("name", ["decoder", "training"])
def test_the_libraries_compile_for_arm(name):
    need("aarch64-linux-gnu-gcc")
    flags = compiler.attempts_for(name, BY_MACHINE["aarch64"][-1])[0]
    command = ["aarch64-linux-gnu-gcc", *flags, "-fsyntax-only", "-Werror", *compiler.source_files(name)]
    assert subprocess.run(command, check=False).returncode == 0


def test_the_variable_forces_an_instruction_set(trained, monkeypatch):
    need("cc")
    command = "translate", "--model", trained, "--precision", "int8"
    wanted = nmtkit(*command, stdin="Der Hund sieht die Katze.").ok().out
    assert json.loads(nmtkit("info", "--json").out)["engine"]["isa"] == supported_instruction_sets()[-1].name
    monkeypatch.setenv("NMTKIT_ISA", "baseline")
    assert json.loads(nmtkit("info", "--json").out)["engine"]["isa"] == "baseline"
    assert nmtkit(*command, stdin="Der Hund sieht die Katze.").ok().out == wanted
    monkeypatch.setenv("NMTKIT_ISA", "mmx")
    nmtkit(*command, stdin="Hund").refused("NMTKIT_ISA", "baseline")


def test_the_engine_passes_its_tests_under_the_sanitizers(monkeypatch, tmp_path):
    need("gcc")
    if not (runtimes := sanitizer_runtimes()):
        pytest.skip("gcc has no address sanitizer")
    attempts = compiler.attempts_for("decoder", supported_instruction_sets()[-1])
    monkeypatch.setenv("CC", "gcc")
    compiler.compile_library("decoder", tmp_path / "sanitized.so", [(*attempts[0], *SANITIZERS)])
    monkeypatch.setenv("ENGINE_UNDER_TEST", str(tmp_path / "sanitized.so"))
    monkeypatch.setenv("LD_PRELOAD", " ".join(runtimes))
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")  # Python frees little at exit
    selection = "not (widths or cached or compiler or window-None or lists_exactly or TestCache or flag)"
    files = [ROOT / "tests" / "engine" / name for name in ("test_engine.py", "test_fast.py")]
    command = [sys.executable, "-m", "pytest", "-qx", "-s", *files, "-k", selection]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
