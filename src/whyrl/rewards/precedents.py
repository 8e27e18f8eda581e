"""What a reward run keeps of its votes: their prompts, and what people said of each response."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import normalize

from whyrl.data.comparisons import Comparison
from whyrl.data.reasons import about_each_side, by_a_person
from whyrl.data.rows import Prompt, prompt_key
from whyrl.files import atomically, read_json, write_json

WORDS, STATES = "precedents.json", "precedents.safetensors"
KEPT_A_RESPONSE = 2
NEAREST = 3


def prompt_hash(prompt: Prompt) -> str:
    return hashlib.sha256(ascii(prompt_key(prompt)).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Precedents:
    prompts: list[str]
    """Hashes of the prompts that were trained on."""
    remarks: list[dict[str, Any]]
    """A vote's `reason` and `line`, the side it is `about`, `praise`, and a row of `states`."""
    states: Tensor
    """[R, W], standardised."""

    @classmethod
    def of(
        cls,
        comparisons: Sequence[Comparison],
        rows: Mapping[tuple[Prompt, str], int],
        states: Tensor,
    ) -> "Precedents":
        """`rows` gives the row in `states` of each prompt and response that has one."""
        kept: dict[tuple[int, bool], list[dict[str, Any]]] = {}
        for comparison in comparisons:
            for vote in filter(by_a_person, comparison.votes):
                for side in about_each_side(vote):
                    row = rows.get((comparison.first.prompt, getattr(vote, side)))
                    praise = side == vote.choice
                    if (
                        row is not None
                        and len(own := kept.setdefault((row, praise), [])) < KEPT_A_RESPONSE
                    ):
                        own.append(
                            {
                                "reason": vote.reason,
                                "about": side,
                                "praise": praise,
                                "line": vote.line,
                                "state": row,
                            }
                        )
        prompts = sorted({prompt_hash(comparison.first.prompt) for comparison in comparisons})
        return cls(
            prompts,
            [each for own in kept.values() for each in own],
            states[: len(states) * bool(kept)],
        )

    def nearest(self, state: Tensor, praise: bool) -> list[dict[str, Any]]:
        """Praise or blame for the voted responses that are most like this [W] one, one for each."""
        likeness = (normalize(self.states.float(), dim=1) @ normalize(state, dim=0)).tolist()
        fitting = {each["state"]: each for each in self.remarks[::-1] if each["praise"] == praise}
        rows = sorted(fitting, key=lambda row: -likeness[row])[:NEAREST]
        shown = ("reason", "about", "line")
        return [{key: fitting[r][key] for key in shown} | {"likeness": likeness[r]} for r in rows]

    def save(self, folder: Path) -> None:
        write_json(folder / WORDS, {"prompts": self.prompts, "remarks": self.remarks})
        with atomically(folder / STATES) as draft:
            save_file({"states": self.states.half().contiguous()}, draft)

    @classmethod
    def find(cls, folder: Path) -> "Precedents | None":
        """They lie beside `model/` and not in it, so that sharing a model shares no one's words."""
        if not ((folder / WORDS).exists() and (folder / STATES).exists()):
            return None
        return cls(**read_json(folder / WORDS), states=load_file(folder / STATES)["states"])
