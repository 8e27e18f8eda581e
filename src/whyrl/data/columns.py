"""Which of a file's columns holds each of our fields."""

import re
from collections import defaultdict
from collections.abc import Iterable
from difflib import get_close_matches

from whyrl.data.values import tidy
from whyrl.errors import InputError

HELPSTEER_AXES = ("helpfulness", "correctness", "coherence", "complexity", "verbosity")

_REPLY = ("response", "answer", "reply", "completion", "output", "text", "option")
_REPLY_ZH = ("回答", "答案", "回复", "输出", "选项", "模型回答", "模型回复")
_AXIS = re.compile(r"ratings?[._ ](.+)|(.+)[_ ]rating|(.+)评分|(rating|评分|打分)", re.IGNORECASE)


def _side(letter: str, numbers: str, others: str) -> tuple[str, ...]:
    names = [word + mark for word in _REPLY + _REPLY_ZH for mark in (letter, *numbers.split())]
    names += [mark + word for word in _REPLY + _REPLY_ZH for mark in (letter, f"模型{letter}")]
    return (" ".join(names), others)


def _acceptable(letter: str) -> tuple[str, ...]:
    starts = (letter, f"completion{letter}", f"response{letter}", f"回答{letter}")
    ends = ("acceptable", "isacceptable", "可接受", "是否可接受")
    return (" ".join(start + end for start in starts for end in ends),)


OTHER_NAMES: dict[str, tuple[str, ...]] = {
    "prompt": (
        "prompts question questions instruction query 问题 提问 提示 提示词 指令 用户问题 题目 "
        "userprompt userquestion 問題",
        "messages conversations conversation 对话",
        "input context text 输入",
    ),
    "messages": ("conversations conversation",),
    "system": ("systemprompt 系统提示 系统提示词",),
    "input": ("context",),
    "images": ("videos audios",),
    "history": (),
    "id": ("编号",),
    "category": ("类别 分类",),
    "response": ("completion reply 回答 回复 模型回答 模型回复", "output answer 答案 输出"),
    "a": _side("a", "1 #1 一", "left 左边 左侧"),
    "b": _side("b", "2 #2 二", "right 右边 右侧"),
    "choice": (
        "preference preferred winner vote verdict better judgment judgement selection selected "
        "pairwise comparison pw whichisbetter? preferredresponse "
        "选择 選擇 偏好 投票 胜者 胜出 哪个更好 更好的回答 标注结果",
        "label result 标签 结果",
    ),
    "chosen": ("chosenresponse responsechosen 好回答 采纳的回答",),
    "rejected": ("rejectedresponse responserejected 差回答 拒绝的回答",),
    "strength": ("preferencestrength 强度 偏好强度",),
    "annotator": (
        "annotatorid evaluator rater labeler labeller worker workerid voter "
        "标注员 标注者 标注人 标注人员 评估员 评审员",
        "judge reviewer",
    ),
    "dimensions": ("dimension 维度 评价维度",),
    "reason": ("reasons rationale justification explanation why 理由 原因 选择理由",),
    "a_acceptable": _acceptable("a"),
    "b_acceptable": _acceptable("b"),
    "model_a": (),
    "model_b": (),
    "ratings": (),
    "label": ("ktotag",),
    "ranking": (),
    "responses": ("answers completions replies outputs",),
    "ranks": ("rank",),
    "scores": ("rewards",),
}
"""For each field that --column takes, its other names, in groups from surest to least sure."""

BESIDE_PROMPT_ARE_OWN = {"system", "input", "context", "history", "images", "videos", "audios"}
BESIDE_PROMPT_ARE_OWN |= {"output", "answer", "答案", "输出"}
"""Other tools' names for parts of a row. Beside our own `prompt`, they are the user's columns."""


def column_mapping(given: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Our field to the file's column, from pairs in either order. No column turns a field off."""

    def is_ours(name: str) -> bool:
        return name in OTHER_NAMES or name.startswith("ratings.")

    found = {}
    for ours, theirs in given:
        if not is_ours(ours) and (is_ours(theirs) or not is_ours(ours.lower())):
            ours, theirs = theirs, ours
        if not is_ours(ours := ours if is_ours(ours) else ours.lower()):
            nearest = get_close_matches(theirs, OTHER_NAMES, n=1, cutoff=0)[0]
            raise InputError(
                f"--column {theirs}={ours} names no field of whyrl's. The nearest is '{nearest}'."
            )
        found[ours] = theirs
    return found


class Columns:
    """The names in one header, or in one record."""

    def __init__(self, names: Iterable[str], mapping: dict[str, str]) -> None:
        self.names = list(names)
        self.mapping = mapping
        self._spellings: dict[str, list[str]] = defaultdict(list)
        for name in self.names:
            # "Choice (A or B)" is a choice, and "Response (A)" is response A.
            for key in {tidy(name), tidy(re.sub(r"(?<=.)[(（].{2,}[)）]\s*$", "", name))}:
                self._spellings[key].append(name)
        self.mapped = {
            field: found for field, name in mapping.items() if (found := self._spelled(name))
        }
        self._taken = {name for names in self.mapped.values() for name in names}
        self._is_ours = "prompt" in self._spellings or "prompt" in self.mapped

    def _spelled(self, name: str) -> list[str]:
        return [name] if name in self.names else self._spellings.get(tidy(name), [])

    def holding(self, field: str) -> list[str]:
        """The columns with the best claim to be `field`."""
        if self.mapping.get(field) == "":
            return []
        if field in self.mapped:
            return self.mapped[field]
        if field in ("a", "b") and (from_zero := self._numbered_from_zero()):
            return from_zero[field == "b"]
        for group in (tidy(field), *OTHER_NAMES.get(field, ())):
            keys = [k for k in group.split() if not (self._is_ours and k in BESIDE_PROMPT_ARE_OWN)]
            names = (name for key in keys for name in self._spellings.get(key, ()))
            if found := [name for name in dict.fromkeys(names) if name not in self._taken]:
                return found
        return []

    def _numbered_from_zero(self) -> list[list[str]]:
        """In a pair such as response_0 and response_1, the 1 is the second."""
        pairs = ([self._spellings.get(word + n, []) for n in "01"] for word in _REPLY + _REPLY_ZH)
        return next(filter(all, pairs), [])

    def axes(self) -> dict[str, str]:
        """The columns that each hold one rating, with its name."""
        free = [name for name in self.names if name not in self._taken]
        named = ((name, _AXIS.fullmatch(name.strip())) for name in free)
        found = {name: match[match.lastindex or 0] for name, match in named if match}
        if all(axis in self._spellings for axis in HELPSTEER_AXES):
            found |= {self._spellings[axis][0]: axis for axis in HELPSTEER_AXES}
        for field, (name, *_) in self.mapped.items():
            if field.startswith("ratings."):
                found[name] = field.removeprefix("ratings.")
        return found
