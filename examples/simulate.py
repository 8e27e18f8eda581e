"""Stands in for a team's files and people, so that the examples can run. All of it is simulated.

`simulate.py files` writes old.jsonl, new.jsonl and 投票.xlsx. `simulate.py SHEET` fills in a sheet.
"""

import json
import random
import sys
from itertools import product
from pathlib import Path

from openpyxl import Workbook, load_workbook

THINGS = (
    "耳机",
    "雨伞",
    "台灯",
    "书包",
    "水杯",
    "键盘",
    "外套",
    "闹钟",
    "风扇",
    "枕头",
    "球鞋",
    "电池",
)
TROUBLES = ("还没发货", "寄错了", "有破损", "想退货", "少了配件", "没有发票", "降价了", "被拒收了")
POLITE, PLAIN = ("您好，", "很抱歉，", "谢谢反馈，"), ("听着，", "行了吧，", "又来了，")
USEFUL, VAGUE = ("请提供订单号。", "请发一张照片。"), ("过几天再看吧。", "这个不太好说。")
REASONS = (("{}的态度更礼貌", "{}语气礼貌，态度好"), ("{}给了具体的办法", "{}的办法更具体"))

rng = random.Random(0)


def merits(reply: str) -> tuple[bool, bool]:
    return any(each in reply for each in POLITE), any(each in reply for each in USEFUL)


def reply(chance: float = 0.5) -> str:
    parts = ((POLITE, PLAIN), (USEFUL, VAGUE))
    return "".join(rng.choice(good if rng.random() < chance else poor) for good, poor in parts)


def write_files() -> None:
    questions = [
        f"我买的{thing}{trouble}，怎么办？" for thing, trouble in product(THINGS, TROUBLES)
    ]
    for name, chance in (("old", 0.4), ("new", 0.8)):
        rows = (json.dumps({"prompt": each, "response": reply(chance)}) for each in questions)
        Path(f"{name}.jsonl").write_text("\n".join(rows) + "\n")
    sheet = (book := Workbook()).active
    sheet.append(["问题", "回答A", "回答B", "选择", "理由", "标注员"])
    for question in questions * 6:
        a, b, minded = reply(), reply(), rng.randrange(2)
        if lead := merits(a)[minded] - merits(b)[minded]:
            side = "A" if lead > 0 else "B"
            reason = rng.choice(REASONS[minded]).format(side)
            sheet.append([question, a, b, side, reason, f"模拟{rng.randrange(3)}"])
    book.save("投票.xlsx")


def fill_in(path: str) -> None:
    header, *rows = (book := load_workbook(path)).active.rows
    for row in rows:
        cells = {name.value: cell for name, cell in zip(header, row, strict=True)}
        a, b = (sum(merits(cells[side].value or "")) for side in ("回答A", "回答B"))
        cells["选择"].value = "A" if a > b else "B" if b > a else "平局"
    book.save(path)


if __name__ == "__main__":
    write_files() if sys.argv[1] == "files" else fill_in(sys.argv[1])
