"""How data is read, and the settings of the `data` commands."""

import codecs
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from whyrl.settings.base import AS_LIST, Settings, as_list

Source = Path | str | list[Any]
"""A file, a folder, a glob or a hub dataset; or the rows themselves, as dicts."""


def _pairs(given: list[Any]) -> list[Any]:
    """From "x=y" texts, or from a mapping such as a TOML table."""
    pairs: list[Any] = []
    for each in given:
        if isinstance(each, Mapping):
            for left, right in each.items():
                if isinstance(right, Mapping):
                    pairs += ((f"{left}.{part}", str(value)) for part, value in right.items())
                else:
                    pairs += ((str(left), str(value)) for value in as_list(right))
        else:
            pair = each.split("=", 1) if isinstance(each, str) else each
            if not isinstance(pair, list | tuple) or len(pair) != 2:
                raise ValueError("It needs an equals sign")
            pairs.append(tuple(str(side).strip() for side in pair))
    return pairs


def _codec(name: str) -> str:
    try:
        return codecs.lookup(name).name.removesuffix("-sig").replace("-", "_")
    except LookupError:
        raise ValueError("There is no such encoding") from None


def _numbers(pairs: list[tuple[str, str]]) -> list[tuple[str, float]]:
    numbers = [(name, float(number)) for name, number in pairs]
    if not all(math.isfinite(number) for _, number in numbers):
        raise ValueError("Numbers must be finite")
    return numbers


Pairs = Annotated[Any, BeforeValidator(_pairs), AS_LIST]
Numbers = Annotated[Any, AfterValidator(_numbers), BeforeValidator(_pairs), AS_LIST]
Names = Annotated[Any, BeforeValidator(lambda given: list(map(str, given))), AS_LIST]


class ReadSettings(Settings):
    data: Source = Field(
        description="A JSON Lines, JSON, CSV, TSV, Excel or Parquet file, a folder, a glob, or a "
        "hub dataset."
    )
    column: Pairs = Field(
        default=[], description="FIELD=COLUMN, such as prompt=Ticket. Repeat it for each field."
    )
    choice: Pairs = Field(
        default=[], description="CHOICE=WORD, such as a=1 or tie=0. Repeat it for each word."
    )
    sheet: Names = Field(
        default=[], description="A workbook's sheet, by name or number. Repeat it to read several."
    )
    encoding: Annotated[str, AfterValidator(_codec)] | None = Field(
        default=None, description="A text file's encoding, such as gb18030. Default: detected."
    )
    subset: str | None = Field(
        default=None, description="A hub dataset's subset, or a name in dataset_info.json."
    )
    split: str | None = Field(default=None, description="A hub dataset's split. Default: train.")
    bad_rows: Literal["error", "skip"] = Field(
        default="error", description="For a row that cannot be read: error, or skip and count it."
    )


class FileSettings(ReadSettings):
    positional: ClassVar = "data"

    kind: Literal["prompts", "responses", "ratings", "votes"] | None = Field(
        default=None, description="Read as prompts, responses, ratings or votes. Default: detected."
    )


class CheckSettings(FileSettings):
    against: Source | None = Field(
        default=None, description="Another file, such as the test set, to count the overlap with."
    )


class ConvertSettings(FileSettings):
    out: Path | str = Field(description="A .jsonl or .json file to write, which may end in .gz.")
    layout: Literal["whyrl", "trl", "trl-chat", "alpaca", "sharegpt"] = Field(
        default="whyrl", description="whyrl, trl, trl-chat, or LLaMA-Factory's alpaca or sharegpt."
    )


class SplitSettings(FileSettings):
    out: Path | str = Field(description="The folder for train.jsonl and test.jsonl.")
    test: float = Field(default=0.1, gt=0, lt=1, description="The share of rows to test on.")
    by: str | None = Field(
        default=None, description="A column, such as category, whose values also stay on one side."
    )
    seed: int = Field(default=0, ge=0, lt=2**63, description="Decides which rows go where.")
