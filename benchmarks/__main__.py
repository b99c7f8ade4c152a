"""python -m benchmarks [NAME...] [--json FILE]"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.captioning import decode_captions, train_captioner
from benchmarks.extraction import extract
from benchmarks.loading import load
from benchmarks.prediction import predict
from benchmarks.text import text
from benchmarks.timing import Row
from benchmarks.training import PRESETS, train_step
from vqa_pipeline.errors import exit_on_error
from vqa_pipeline.io.files import write_json

BENCHMARKS: dict[str, Callable[[int, str], Row]] = {
    **{f"train_{name}": partial(train_step, name) for name in PRESETS},
    **{benchmark.__name__: benchmark for benchmark in (predict, extract, load, text)},
    **{benchmark.__name__: benchmark for benchmark in (train_captioner, decode_captions)},
}


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description="Time ours and a baseline."
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows here")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--precision", choices=["auto", "float32", "bfloat16"], default="auto")
    arguments = parser.parse_args()
    if unknown := sorted(set(arguments.names) - set(BENCHMARKS)):
        parser.error(f"no benchmark is named {unknown[0]}; choose from {', '.join(BENCHMARKS)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    rows = []
    for name in arguments.names or BENCHMARKS:
        rows.append(row := BENCHMARKS[name](arguments.rounds, arguments.precision))
        ours = "{:.3g} ({:.3g} to {:.3g})".format(row.ours, *row.ours_range)
        baseline = "{:.3g} ({:.3g} to {:.3g})".format(row.baseline, *row.baseline_range)
        print(f"{name}: {row.ratio:.1f}x on {row.hardware}")
        print(f"  {row.unit}: ours {ours}, baseline {baseline}")
    if arguments.json:
        write_json(arguments.json, rows)


if __name__ == "__main__":
    exit_on_error(main)
