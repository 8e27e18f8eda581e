"""A user's file as text, however it was saved."""

import io
import math
import re
from pathlib import Path

from charset_normalizer import from_bytes

from whyrl.console import notice
from whyrl.errors import InputError

ENCODINGS = ["utf_8", "utf_16", "gb2312", "cp1252", "gb18030", "cp950"]
"""Those that English and Chinese files come in. Of two that read equally well, the first wins."""

# GB2312 is surer evidence than its superset, but reads Excel's dash and middle dot wrongly.
_READ_AS = {"utf_8": "utf_8_sig", "gb2312": "gb18030"}


def decode(data: bytes, path: Path, encoding: str | None = None) -> io.TextIOWrapper:
    """A stream with no byte-order mark, in which every line ends in \\n."""
    candidates = [encoding] if encoding else ENCODINGS
    matches = from_bytes(
        data, cp_isolation=candidates, threshold=math.inf, preemptive_behaviour=False
    )
    if not matches:
        raise InputError(
            f"{path} is not text in {encoding or 'UTF-8, UTF-16 or a usual legacy encoding'}. "
            "Save it as UTF-8, or check --encoding."
        )
    best = min(matches, key=lambda m: (m.encoding != "utf_8", m.chaos, _order(m.encoding)))
    codec = _READ_AS.get(best.encoding, best.encoding)
    if not encoding and not codec.startswith("utf"):
        sample = re.search(r".{0,30}[^\x00-\x7f].{0,30}", str(best))
        notice(
            f"Reading {path} as {codec}: {sample and sample[0]!r}. "
            "If that looks wrong, give --encoding."
        )
    return io.TextIOWrapper(io.BytesIO(data), codec)


def _order(encoding: str) -> int:
    return ENCODINGS.index(encoding) if encoding in ENCODINGS else 0
