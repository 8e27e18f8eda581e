"""`whyrl check`, and its page."""

from pathlib import Path
from typing import Any

from whyrl.errors import InputError
from whyrl.files import require_writable, write_text
from whyrl.inference.check import check_reward
from whyrl.report.page import render_check
from whyrl.settings.inference import CheckSettings


def run_check(settings: CheckSettings) -> dict[str, Any]:
    if not settings.out:
        return check_reward(settings)
    out = Path(settings.out).expanduser()
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write the page to {out}. Give --out a .html file.")
    require_writable(out)
    result = check_reward(settings)
    write_text(out, render_check(result))
    return result | {"out": str(out)}
