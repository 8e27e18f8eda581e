"""Chat completions, as plain text: servers ignore `logprobs`, `n` and `response_format`."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import httpx

from whyrl.errors import InputError, RewardError, first_line

FIRST_WAIT, LONGEST_WAIT = 1.0, 60.0
WORTH_RETRYING = {408, 409, 429, 500, 502, 503, 504, 529}


@dataclass(frozen=True)
class Endpoint:
    url: str
    model: str
    key_variable: str | None
    """The environment variable that holds the key. Without its name, no key is sent."""
    timeout: float
    retries: int
    parallel: int
    max_tokens: int

    def __post_init__(self) -> None:
        if self.key_variable and not os.environ.get(self.key_variable):
            raise InputError(f"${self.key_variable} is empty. Set it to the key for {self.url}.")

    def __call__(self, questions: Sequence[str]) -> list[str]:
        key = os.environ[self.key_variable].strip() if self.key_variable else None
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        # What is meant for this machine must not go out through the system's proxy.
        direct = dict.fromkeys(
            f"all://{host}" for host in ("localhost", "127.0.0.1", "[::1]", "0.0.0.0")
        )
        with httpx.Client(headers=headers, timeout=self.timeout, mounts=direct) as client:
            pool = ThreadPoolExecutor(self.parallel)
            try:
                return list(pool.map(partial(self._ask, client), questions))
            finally:
                pool.shutdown(cancel_futures=True)

    def _ask(self, client: httpx.Client, question: str) -> str:
        request = {"model": self.model, "messages": [{"role": "user", "content": question}]}
        limits = {"temperature": 0, "max_tokens": self.max_tokens}
        for attempt in range(self.retries + 1):
            wait = FIRST_WAIT * 2**attempt
            try:
                answer = client.post(
                    f"{self.url.rstrip('/')}/chat/completions", json=request | limits
                )
            except httpx.TransportError as error:
                fault = f"{type(error).__name__}: {first_line(error)}"
            else:
                if answer.is_success:
                    return _text(answer)
                fault = f"HTTP {answer.status_code}: {answer.text.strip()!r:.200}"
                if answer.status_code not in WORTH_RETRYING:
                    break
                if (asked := answer.headers.get("Retry-After", "")).isdecimal():
                    wait = int(asked)
            if attempt < self.retries:
                time.sleep(min(wait, LONGEST_WAIT))
        raise RewardError(f"{self.url} gave {fault}. Check the server, then run this again.")


def _text(answer: httpx.Response) -> str:
    """Empty, and so unreadable, if the server's answer is not a chat completion."""
    try:
        content = answer.json()["choices"][0]["message"]["content"]
    except (ValueError, LookupError, TypeError):
        return ""
    return content.encode(errors="replace").decode() if isinstance(content, str) else ""
