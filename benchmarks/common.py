"""What the benchmarks share: measuring a command's time and memory, and describing the machine."""

import os
import platform
import re
import statistics
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from nmtkit.system.hardware import core_count

CHECKOUT = Path(__file__).resolve().parents[1]
WORK = Path(os.environ.get("NMTKIT_BENCH_DIR") or Path(__file__).parent / "scratch").resolve()
NMTKIT = [sys.executable, "-m", "nmtkit"]


@dataclass
class Measured:
    seconds: float
    peak_mib: float
    """The peak resident memory of the process and its descendants together."""
    lines: list[tuple[float, str]]
    """Each line of output, with the seconds at which it came."""


def _resident_kib(pid: int) -> int:
    try:
        process = Path("/proc", str(pid))
        own = int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 1024
        children = [child for path in process.glob("task/*/children") for child in path.read_text().split()]
    except OSError:  # it has ended, or this system has no /proc
        return 0
    return own + sum(_resident_kib(int(child)) for child in children)


def highest_kib(pid: int) -> int:
    """One process's peak resident memory. Unlike `ru_maxrss`, it does not start from the parent's size."""
    try:
        found = re.search(r"VmHWM:\s*(\d+)", Path("/proc", str(pid), "status").read_text())
    except OSError:
        return 0
    return int(found[1]) if found else 0


def measure(command: list[str | Path], cwd: Path = WORK) -> Measured:
    start = time.monotonic()
    peak = 0
    done = threading.Event()
    process = subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.25):
            peak = max(peak, _resident_kib(process.pid), highest_kib(process.pid))

    threading.Thread(target=watch, daemon=True).start()
    lines = [(time.monotonic() - start, line.rstrip()) for line in process.stdout or ()]
    _, status, usage = os.wait4(process.pid, 0)
    done.set()
    if status:
        sys.exit("\n".join([*(line for _, line in lines[-30:]), f"Failed: {command}"]))
    if not peak:  # there is no /proc
        peak = usage.ru_maxrss // (1024 if sys.platform == "darwin" else 1)
    return Measured(time.monotonic() - start, peak / 1024, lines)


def machine() -> str:
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    return f"{core_count()} cores of {names[0].partition(': ')[2] if names else platform.machine()}"


def install(folder: str | Path, *steps: list[str]) -> Path:
    """Install packages in their own virtual environment, and return its Python. `folder` starts from WORK."""
    environment = WORK / folder
    python = environment / "bin" / "python"
    if not (environment / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        for packages in steps:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        (environment / "installed").touch()
    return python


def pinned(package: str) -> str:
    constraints = (CHECKOUT / "constraints.txt").read_text().split()
    return next(line for line in constraints if line.startswith(f"{package}=="))


def sample(lines: list[str], count: int | None) -> list[str]:
    """Lines that are evenly spread over the file."""
    if count is None or count >= len(lines):
        return lines
    return [lines[index * len(lines) // count] for index in range(count)]


def spread(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def matmul_rate() -> float:
    """The machine's FLOP/s in the precision that it trains in: the best of a few large matmuls."""
    code = (
        "import torch; from nmtkit.training.precision import choose_precision, matmul_flops; "
        "cpu = torch.device('cpu'); print(matmul_flops(cpu, choose_precision('auto', cpu), 2048))"
    )
    return float(measure([sys.executable, "-c", code]).lines[-1][1])


def forward_flops(config: dict, vocabulary: int) -> tuple[int, int]:
    """A Transformer's forward FLOPs in linear layers, for a source token and for a target token."""
    d = config["d_model"]
    inner = config["d_ff"]
    source = config["encoder_layers"] * (4 * d + 2 * inner) * d + config["decoder_layers"] * 2 * d * d
    return 2 * source, 2 * (config["decoder_layers"] * (6 * d + 2 * inner) + vocabulary) * d
