"""Rows from the files that people have. `check`, `convert` and `split` are `whyrl data ...`."""

from typing import Any

from whyrl.settings.base import takes
from whyrl.settings.data import CheckSettings, ConvertSettings, FileSettings, SplitSettings

__all__ = ["check", "convert", "load", "split"]


@takes(CheckSettings)
def check(settings: CheckSettings) -> dict[str, Any]:
    """Show how a file is understood, and what its rows hold."""
    from whyrl.data.commands import check_data

    return check_data(settings)


@takes(ConvertSettings)
def convert(settings: ConvertSettings) -> dict[str, Any]:
    """Write a file's rows in whyrl's layout, TRL's or LLaMA-Factory's."""
    from whyrl.data.commands import convert_data

    return convert_data(settings)


@takes(SplitSettings)
def split(settings: SplitSettings) -> dict[str, Any]:
    """Split rows into train and test files, with each conversation on one side."""
    from whyrl.data.commands import split_data

    return split_data(settings)


@takes(FileSettings)
def load(settings: FileSettings) -> list[dict[str, Any]]:
    """A file's rows in whyrl's layout, as `convert` would write them."""
    from whyrl.data.commands import load_rows

    return load_rows(settings)
