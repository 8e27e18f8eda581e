"""Time `whyrl data check` on made-up votes, at three sizes in each container."""

import argparse
import csv
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import pyarrow
import pyarrow.parquet
from openpyxl import Workbook

NAMES = ["id", "prompt", "a", "b", "choice", "annotator", "category", "reason"]
WORDS = ["the", "order", "refund", "is", "late,", "please", "we", "check", "退款", "订单", "sorry"]


def votes(count: int) -> Iterator[list[str]]:
    """About 600 bytes a vote. No two share a prompt, which is the most work."""
    rng = random.Random(0)
    phrases = [" ".join(rng.choices(WORDS, k=rng.randint(5, 45))) for _ in range(5000)]
    for n in range(count):
        texts = (f"{n} {phrase}" for phrase in rng.choices(phrases, k=3))
        about = [f"w{n % 500}", f"topic {n % 9}", rng.choice(phrases)[:60]]
        yield [str(n), *texts, rng.choice(["a", "b", "tie"]), *about]


def write(path: Path, count: int) -> None:
    records = (dict(zip(NAMES, row, strict=True)) for row in votes(count))
    if path.suffix == ".xlsx":
        book = Workbook(write_only=True)
        sheet = book.create_sheet()
        sheet.append(NAMES)
        for row in votes(count):
            sheet.append(row)
        book.save(path)
    elif path.suffix == ".parquet":
        schema = pyarrow.schema(dict.fromkeys(NAMES, pyarrow.string()))
        with pyarrow.parquet.ParquetWriter(path, schema) as writer:
            while batch := list(islice(records, 10_000)):
                writer.write(pyarrow.Table.from_pylist(batch))
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            if path.suffix == ".csv":
                csv.writer(file).writerows(chain([NAMES], votes(count)))
            else:
                file.writelines(json.dumps(each, ensure_ascii=False) + "\n" for each in records)


def run(*arguments: str) -> tuple[float, float]:
    """Seconds and peak gigabytes of a fresh process."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "whyrl", *arguments], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"whyrl {' '.join(arguments)} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=["jsonl", "csv", "parquet", "xlsx"])
    print(f"whyrl --help: {median(run('--help')[0] for _ in range(9)):.2f} s\n")
    print("| container | 100 votes | 100,000 | 1,000,000 |\n|---|---|---|---|")
    with TemporaryDirectory() as folder:
        for container in parser.parse_args().only:
            cells, path = [], Path(folder) / f"votes.{container}"
            for count, repeats in ((100, 9), (100_000, 1), (1_000_000, 1)):
                write(path, count)
                seconds, peak = sorted(run("data", "check", str(path)) for _ in range(repeats))[
                    repeats // 2
                ]
                # A child's peak starts at this process's own, which hides a small file's.
                cells.append(f"{seconds:.2f} s" + (f", {peak:.2f} GB" if repeats == 1 else ""))
            print(f"| {container} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
