import argparse
import os
import platform
import re
import signal
import sys
import time
from contextlib import closing
from pathlib import Path

from benchmarks.figures import row
from benchmarks.measures import TITLES, measure
from benchmarks.scale import Scale

# Nothing else is passed on, so no setting meant for a real portal can point this one at a real server.
INHERITED = re.compile(
    r"PATH|HOME|USER|TMPDIR|LANG|XDG_.*|SSL_.*|PIP_.*|UV_.*|(?i:NPM_CONFIG_.*)|NODE_EXTRA_CA_CERTS"
    r"|COUNTERSIGN_(CACHE_DIR|CONDA_CHANNEL)"
)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benchmarks/run",
        description="Measures the real stack, on servers of its own. Exits 1 if a target is missed at full scale.",
        epilog="\n".join(f"{name:<9} {title}" for name, title in TITLES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("measures", nargs="*", type=str.lower, metavar="MEASURE", help="default: all of those below")
    parser.add_argument("--scale", type=float, default=1, help="the fraction of each count and time; default: 1")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.measures if name not in TITLES]:
        parser.error(f"there is no measure named {unknown[0]!r}; choose from {', '.join(TITLES)}")
    if not 0 < arguments.scale <= 1:
        parser.error("--scale must be above 0 and at most 1")
    if sys.platform != "linux":
        parser.error("this needs Linux, as it reads memory and CPU time from /proc")
    return arguments


def main() -> int:
    arguments = _arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    for name in [name for name in os.environ if not INHERITED.fullmatch(name)]:
        del os.environ[name]
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{os.cpu_count()} cores of {processor[1] if processor else platform.machine()}", end=", ")
    print(f"Python {platform.python_version()}, load average {os.getloadavg()[0]:.2f}, scale {arguments.scale:g}")
    print(row("Figure", "Measured", "Target", ""), flush=True)

    began, heading, missed = time.monotonic(), "", 0
    names = [name for name in TITLES if name in arguments.measures or not arguments.measures]
    with closing(measure(names, Scale(arguments.scale))) as figures:
        for name, figure in figures:
            if name != heading:
                print(f"\n{name}: {TITLES[name]}")
            heading, missed = name, missed + (figure.verdict == "MISSED")
            print(figure.as_row(), flush=True)
    print(f"\nTargets missed: {missed}. The run took {time.monotonic() - began:.0f} s.")
    return 1 if missed and arguments.scale == 1 else 0


if __name__ == "__main__":
    sys.exit(main())
