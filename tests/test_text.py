from pathlib import Path

import pytest

from whyrl import InputError
from whyrl.text import decode

CHINESE = "问题,回答\n退款还没到账,抱歉，我马上查。\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((CHINESE, name) for name in ("utf-8", "utf-8-sig", "utf-16", "gb18030")),
        ("prompt\n马克·吐温——作家\n", "gb18030"),
        ("prompt\n王喆说：退款還沒到 😀\n", "gb18030"),
        ("prompt\n退款還沒到，請問訂單在哪裡？\n", "big5"),
        ("prompt\nit\u2019s late\n", "cp1252"),
        ("prompt\nA café\u2019s “best” crème\n", "cp1252"),
        ("prompt\n" + "%%%$$$###@@@ ℃㎡№|||" * 3 + "\n", "utf-8"),
        ('prompt\n<meta charset="gb2312"> é\n', "utf-8"),
    ],
)
def test_text_comes_back_as_it_was_saved(text, encoding):
    assert decode(text.encode(encoding), Path("f")).read() == text


def test_a_guessed_encoding_is_shown_with_a_sample_and_a_sure_one_is_not(capsys):
    decode(CHINESE.encode(), Path("f"))
    decode(CHINESE.encode("gb18030"), Path("f"), "gb18030")
    assert not capsys.readouterr().err
    decode(CHINESE.encode("gb18030"), Path("f"))
    assert "'问题,回答'. If that looks wrong, give --encoding" in capsys.readouterr().err


def test_a_named_encoding_is_used_or_refused():
    assert decode("Привет".encode("cp1251"), Path("f"), "cp1251").read() == "Привет"
    with pytest.raises(InputError, match="f is not text in utf_8"):
        decode(CHINESE.encode("gb18030"), Path("f"), "utf_8")
