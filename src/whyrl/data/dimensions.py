"""The file that names dimensions by the words of people's reasons, and its use on votes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import tomli_w
from pydantic import BaseModel, Field

from whyrl.data.rows import Vote
from whyrl.data.words import HAN
from whyrl.files import write_text
from whyrl.settings.tables import read_model

IN_RUN = "dimensions.toml"
FEWEST = 10
"""A dimension needs so many comparisons or ratings for a term of its own."""


class Dimension(BaseModel):
    name: str = Field(min_length=1)
    words: list[str] = []

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """An English word also stands for the longer ones that start with it."""
        each = [re.escape(word.strip()) for word in self.words if word.strip()]
        return re.compile(rf"(?:(?<![a-z])|(?=[{HAN}]))(?:{'|'.join(each) or '(?!)'})", re.I)


class Dimensions(BaseModel):
    dimension: list[Dimension]

    def cited_by(self, vote: Vote) -> tuple[str, ...]:
        """Ticked dimensions stay, under a new name if they are among a dimension's words."""
        if vote.dimensions:
            renamed = {word: each.name for each in self.dimension for word in each.words}
            names = (renamed.get(name, name) for name in vote.dimensions)
        else:
            names = (each.name for each in self.dimension if each.pattern.search(vote.reason or ""))
        return tuple(dict.fromkeys(names))

    def found_in(self, votes: Sequence[Vote]) -> list[Vote]:
        return [replace(vote, dimensions=self.cited_by(vote)) for vote in votes]

    @classmethod
    def read(cls, file: Path | str | None) -> "Dimensions | None":
        return read_model(Path(file), cls) if file else None

    @classmethod
    def of_run(cls, folder: Path) -> "Dimensions | None":
        """Those that a reward was trained with."""
        return cls.read(folder / IN_RUN) if (folder / IN_RUN).is_file() else None

    def save(self, folder: Path) -> None:
        write_text(folder / IN_RUN, tomli_w.dumps(self.model_dump()))
