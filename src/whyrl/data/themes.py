"""`whyrl dimensions`: the themes in people's written reasons, as groups of words."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer

from whyrl.data.comparisons import compare
from whyrl.data.dimensions import FEWEST, Dimension
from whyrl.data.reader import read
from whyrl.data.rows import Vote, prompt_key
from whyrl.data.words import HAN, words
from whyrl.errors import InputError
from whyrl.files import require_new, write_text
from whyrl.settings.inference import DimensionsSettings

STEM = 6
MOST_WORDS = 12
WEAKEST_WORD = 0.1
"""Of the weight of a theme's strongest word."""
ONE_PROMPTS_SHARE = 0.3
"""A word that has more of its uses on one prompt is about that prompt's topic."""
EXAMPLES = 3

_EMPTY = ENGLISH_STOP_WORDS - {"detail", "full", "empty"} | set(
    re.findall(
        r"\w+",
        "argument arguement response answer reply option model better good best worse bad make "
        "makes just doesn does did didn don isn really say says said gives give given provides "
        "provide uses use actually seems like bit lot way think person people convincing point "
        "goes thing state present offer",
    )
)
_EMPTY_CHINESE = re.compile(
    "回答|答案|回复|比较|非常|因为|所以|而且|没有|另一|给出|(?<![功可性技才智])能(?![力量])"
    "|[的了是更很也都和不太有在得而但就好个够让没]"
)
_HEADER = """\
# Name each dimension for what the better reply has, such as "helpful" and not "vague".
# Merge two by giving them the same name.
# A reason cites a dimension if it has one of the words, or an English word that starts with one.
# Add and remove words freely. Only name and words are read by whyrl reward --dimensions.

"""


def find_dimensions(settings: DimensionsSettings) -> dict[str, Any]:
    out = Path(settings.out).expanduser()
    require_new(out)
    votes = read(settings, Vote)
    explained = [vote for vote in votes if vote.reason]
    if len(explained) < FEWEST:
        raise InputError(f"{len(explained)} votes have a reason. Give {FEWEST} or more that do.")
    found: list[dict[str, Any]] = []
    placed: set[int] = set()
    for dimension in themes(explained, settings.count):
        citing = [vote for vote in explained if dimension.pattern.search(vote.reason or "")]
        placed |= set(map(id, citing))
        # The reasons that are most about this theme, and least about anything else.
        reasons = dict.fromkeys(vote.reason or "" for vote in citing)
        pure = sorted(reasons, key=lambda r: -len(dimension.pattern.findall(r)) / (len(r) + 40))
        counts = {"votes": len(citing), "too_few": len(compare(citing)) < FEWEST}
        found.append(dimension.model_dump() | counts | {"examples": pure[:EXAMPLES]})
    found.sort(key=lambda each: -each["votes"])
    entries = (f"[[dimension]]\n{tomli_w.dumps(each)}" for each in found)
    write_text(out, _HEADER + "\n".join(entries))
    shown = [{key: each[key] for key in ("name", "votes", "too_few", "words")} for each in found]
    counts = {"reasons": len(explained), "in_no_dimension": len(explained) - len(placed)}
    return counts | {"dimensions": shown, "out": str(out)}


def themes(votes: Sequence[Vote], count: int) -> list[Dimension]:
    """Voters on one comparison put the same thought in different words, which links those words."""
    stems = {id(vote): _stems(vote.reason or "") for vote in votes}
    by_prompt: dict[str, Counter[object]] = defaultdict(Counter)
    for vote in votes:
        for stem in stems[id(vote)]:
            by_prompt[stem][prompt_key(vote.prompt)] += 1
    few_prompts = len({prompt_key(vote.prompt) for vote in votes}) * ONE_PROMPTS_SHARE < 2
    general = [
        stem
        for stem, uses in by_prompt.items()
        if uses.total() > max(1, len(votes) // 1000)
        and (few_prompts or max(uses.values()) <= max(1, ONE_PROMPTS_SHARE * uses.total()))
    ]
    if not general:
        raise InputError("The reasons have no words in common. Give more votes with reasons.")
    documents = [[s for vote in c.votes for s in stems[id(vote)]] for c in compare(votes)]
    table = TfidfVectorizer(analyzer=list, vocabulary=general, binary=True).fit_transform(documents)
    factors = NMF(min(count, *table.shape), init="nndsvd", max_iter=1000, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # A few reasons fit exactly, which NMF minds.
        weights = factors.fit(table).components_
    spellings = Counter(word for vote in votes for word in words(vote.reason or ""))
    forms: dict[str, list[str]] = defaultdict(list)
    for word, uses in spellings.most_common():
        if not (kin := forms[word[:STEM]]) or 10 * uses >= spellings[kin[0]]:
            kin.append(word)

    def spelled(stem: str) -> str:
        """As much of the word as its usual forms share."""
        letters = takewhile(lambda each: len(set(each)) == 1, zip(*forms[stem], strict=False))
        return "".join(each[0] for each in letters) or stem

    found = []
    for theme, own in enumerate(weights):
        mine = (weights.argmax(0) == theme) & (own > WEAKEST_WORD * own.max())
        if chosen := [general[i] for i in np.argsort(-own) if mine[i]][:MOST_WORDS]:
            found.append(
                Dimension(name=[*forms[chosen[0]], chosen[0]][0], words=list(map(spelled, chosen)))
            )
    return found


def _stems(reason: str) -> list[str]:
    """The starts of English words, and pairs of Chinese characters."""
    each = (word.partition("'")[0] for word in words(reason))
    english = [
        w[:STEM]
        for w in each
        if len(w) > 3 and w.removesuffix("s") not in _EMPTY and w not in _EMPTY
    ]
    runs = re.findall(f"[{HAN}]+", _EMPTY_CHINESE.sub(" ", reason))
    # Most words have two characters. Of an odd run, only the ends are sure to be whole words.
    starts = ((run, (0, len(run) - 2) if len(run) % 2 else range(0, len(run), 2)) for run in runs)
    chinese = [run[start : start + 2] for run, own in starts if len(run) > 1 for start in own]
    return list(dict.fromkeys(english + chinese))
