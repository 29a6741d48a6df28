"""Prints a Markdown table of what each feature costs, at a usual size and at ten times that.

Each turn has a new `serve` and a new database: SQLite, and PostgreSQL too if DATABASE_URL names a server. CPU
time and memory are those of `serve`, of its connections in PostgreSQL, and of the command. It ends with 1 if
a row's CPU time grows by over 1.2 times as much as its size.
"""

import argparse
import os
import statistics
import sys
from collections import defaultdict
from contextlib import ExitStack
from itertools import product
from pathlib import Path

import django
import psutil

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"  # only so that the tests' helpers can be imported
django.setup()

from benchmarks.table.bench import Bench  # noqa: E402
from benchmarks.table.meter import Cost  # noqa: E402
from benchmarks.table.scenes import SCENES  # noqa: E402
from tests.e2e.service import ROOT  # noqa: E402
from tests.topology.classes import PUBLISHED  # noqa: E402

Turns = dict[str, dict[tuple[Path, int], list[Cost]]]  # by row, and then by tree and size


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", metavar="SCENE", help=f"of {', '.join(SCENES)}; default: all")
    parser.add_argument("--rows", default="", metavar="REGEX", help="measure only the rows that it finds")
    parser.add_argument("--sizes", type=int, nargs="+", help="in place of the usual one and ten times that")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--against", type=Path, metavar="TREE", help="another release, to take turns with")
    parser.add_argument("--database", choices=["SQLite", "PostgreSQL"])
    parser.add_argument(
        "--neighbour", action="store_true", help="register in another namespace during writes"
    )
    options = parser.parse_args()
    if unknown := set(options.scenes) - SCENES.keys():
        parser.error(f"There is no scene {min(unknown)}.")
    if options.database == "PostgreSQL" and not os.environ.get("DATABASE_URL"):
        parser.error("PostgreSQL needs DATABASE_URL.")
    return options


def take_turns(
    name: str, sizes: list[int], trees: list[Path], postgres: str, options: argparse.Namespace
) -> Turns:
    turns: Turns = defaultdict(lambda: defaultdict(list))
    for turn, size in product(range(options.turns), sizes):
        for tree in trees[:: -1 if turn % 2 else 1]:  # neither always goes first
            with ExitStack() as stack:
                bench = Bench(stack, tree, postgres, options.rows, options.neighbour)
                SCENES[name].play(bench, size)
            for row, cost in bench.costs.items():
                turns[row][tree, size].append(cost)
    return turns


def describe(values: list[float], factor: float = 1) -> str:
    """Returns the median with three digits at most, and the least and the most."""
    least, median, most = (f"{float(f'{f(values) * factor:.3g}'):,g}" for f in (min, statistics.median, max))
    return f"{median} ({least} to {most})" if values[1:] else median


def print_table(turns: Turns, sizes: list[int], trees: list[Path], has_neighbour: bool) -> bool:
    """Prints each size's figures, parted by slashes. Returns whether no row grows too fast."""
    heads = ["Row", "Time, ms", "CPU, ms", "Growth of CPU", "More memory, MB", "Queries"]
    heads += ["Time, of the other's", "CPU, of the other's"] * len(trees[1:]) + [
        "Neighbour, ms"
    ] * has_neighbour
    print(f"| {' | '.join(heads)} |\n|{'---|' * len(heads)}")
    is_met = True
    for row, costs in turns.items():
        own = [Cost(*map(list, zip(*costs[ROOT, size], strict=True))) for size in sizes]
        growth = statistics.median(own[-1].cpu) / statistics.median(own[0].cpu)
        is_met &= growth <= 1.2 * sizes[-1] / sizes[0]
        cells = [
            [row],
            [describe(each.seconds, 1000) for each in own],
            [describe(each.cpu, 1000) for each in own],
            [f"{growth:.1f}"],
            [f"{statistics.median(each.memory) / 1e6:.0f}" for each in own],
            [f"{statistics.median(each.queries):,.0f}" for each in own],
        ]
        for other, part in product(trees[1:], (0, 1)):
            pairs = (zip(costs[ROOT, size], costs[other, size], strict=True) for size in sizes)
            cells.append([describe([round(a[part] / b[part], 2) for a, b in each]) for each in pairs])
        cells += [[describe(each.neighbour, 1000) for each in own]] * has_neighbour
        print(f"| {' | '.join(map(' / '.join, cells))} |", flush=True)
    return is_met


def main() -> None:
    options, is_met = parse_options(), True
    databases = {"SQLite": ""} | ({"PostgreSQL": url} if (url := os.environ.get("DATABASE_URL")) else {})
    names = options.scenes or [name for name in SCENES if name != "templates" or PUBLISHED.is_dir()]
    for name, database in product(names, [options.database] if options.database else databases):
        sizes = options.sizes or [SCENES[name].size, 10 * SCENES[name].size]
        trees = (
            [ROOT, options.against.resolve()] if options.against and SCENES[name].is_comparable else [ROOT]
        )
        shown = " / ".join(f"{size:,}" for size in sizes)
        psutil.cpu_percent()
        turns = take_turns(name, sizes, trees, databases[database], options)
        print(
            f"\n`{name}`, on {database}: {shown} {SCENES[name].play.__doc__} "
            f"Turns: {options.turns}. The machine was {psutil.cpu_percent():.0f}% busy.\n"
        )
        is_met &= print_table(turns, sizes, trees, options.neighbour)
    sys.exit(not is_met)


main()
