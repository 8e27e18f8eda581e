"""Text to token ids and back, the same way in every stage."""

import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from tokenizers import AddedToken, Tokenizer
from transformers import AutoTokenizer, GenerationConfig

from whyrl.data.rows import Message, Row, as_turns
from whyrl.engine.locate import Located, loading, locate
from whyrl.engine.packing import Exchange, Ids
from whyrl.errors import InputError, first_line
from whyrl.runs.manifest import Manifest
from whyrl.settings.models import PolicySettings

TEMPLATE_DATE = "26 Jul 2024"
"""Llama 3.1's. Later Llamas write today's date unless given one, and scores would drift."""
_QUESTION, _ANSWER = Message(role="user", content="?"), Message(role="assistant", content="FINIS")


class Chat:
    """A model's tokenizer and chat template.

    Only the template can write control tokens: `<|im_end|>` in a user's text stays text. So the
    encoder here knows each control token by an alias alone, one that no text can contain.
    transformers can sanitise a conversation, but not an open prompt with a response joined on.
    """

    def __init__(self, model: Located, thinking: bool = False) -> None:
        self.model = model
        self._variables: dict[str, Any] = {
            "enable_thinking": thinking,
            "date_string": TEMPLATE_DATE,
        }
        with loading(model.name):
            self.tokenizer = AutoTokenizer.from_pretrained(model.source, trust_remote_code=False)
            if not self.tokenizer.is_fast or not self.tokenizer.encode("a"):
                raise ValueError("it has no tokenizer.json")
        self._encoder = Tokenizer.from_str(self.tokenizer.backend_tokenizer.to_str())
        self._encoder.no_truncation()
        self._encoder.no_padding()
        self._encoder.encode_special_tokens = True
        added = self._encoder.get_added_tokens_decoder()
        controls = {number: token for number, token in added.items() if token.special}
        self._secret = secrets.token_hex(8)
        self._controls = {token.content: number for number, token in controls.items()}
        longest_first = sorted(self._controls, key=len, reverse=True)
        self._control = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        aliases = {
            number: AddedToken(
                self._mark("control", token.content),
                lstrip=token.lstrip,
                rstrip=token.rstrip,
                normalized=token.normalized,
            )
            for number, token in controls.items()
        }
        self._encoder.add_tokens(list(aliases.values()))
        self._real_ids = {self._encoder.token_to_id(a.content): n for n, a in aliases.items()}

    def prompt(self, row: Row) -> Ids:
        return self._encode(self._render_prompt(row))

    def exchanges(self, row: Row, responses: Sequence[str], end: bool) -> list[Exchange]:
        """The row's prompt with each response, followed by the end token if `end`."""
        text = self._render_prompt(row)
        prompt = self._encode(text)
        exchanges = []
        for response in (self._lead + each.removeprefix(self._lead) for each in responses):
            # Encoded alone, a response would gain a leading space from a SentencePiece tokenizer.
            whole = self._encode(text + response)
            splits_cleanly = whole[: len(prompt)] == prompt
            ids = whole[len(prompt) :] if splits_cleanly else self.text_ids(response)
            exchanges.append(Exchange(prompt, (*ids, self.end) if end else ids))
        return exchanges

    def conversation(self, row: Row, response: str) -> Ids:
        """The prompt and the response as one finished conversation, as a classifier reads it."""
        turns = (*as_turns(row.prompt), Message(role="assistant", content=response))
        return self._encode(self._render(turns, row.where, reply_follows=False))

    def reads_like(self, other: "Chat") -> bool:
        """Whether token ids mean the same to both models."""
        return bool(self.tokenizer.get_vocab() == other.tokenizer.get_vocab())

    def text_ids(self, text: str) -> Ids:
        return tuple(self._encoder.encode(text, add_special_tokens=False).ids)

    def decode(self, response: Ids) -> str:
        if response and response[-1] in self.stops:
            response = response[:-1]
        # At the start of a text, a SentencePiece tokenizer would drop the response's first space.
        anchor = self.text_ids("a")
        before, whole = self.tokenizer.backend_tokenizer.decode_batch([anchor, anchor + response])
        return str(whole).removeprefix(before).removeprefix(self._lead)

    @cached_property
    def _frame(self) -> tuple[str, str]:
        """What the template writes between a prompt and its response, and after the response."""
        if not self.tokenizer.chat_template:
            return "", ""
        prompt = self._render([_QUESTION], self.model.name, reply_follows=True)
        whole = self._render([_QUESTION, _ANSWER], self.model.name, reply_follows=False)
        before, _, after = whole.removeprefix(prompt).rpartition(_ANSWER.content)
        return before, after

    @property
    def _lead(self) -> str:
        """The space that templates such as Mistral's put before a response."""
        return self._frame[0] if self._frame[0].isspace() else ""

    @cached_property
    def end(self) -> int:
        """The token that closes a response: the template's, which may not be the tokenizer's."""
        if closing := re.match(rf"\s*<{self._secret}control(\d+)>", self._frame[1]):
            return int(closing[1])
        if self.tokenizer.eos_token_id is None:
            raise InputError(f"'{self.model.name}' has no end token. Give a causal language model.")
        return int(self.tokenizer.eos_token_id)

    @cached_property
    def stops(self) -> Ids:
        """Every token that ends a response."""
        stops = {self.end, self.tokenizer.eos_token_id}
        with suppress(OSError):
            more = GenerationConfig.from_pretrained(self.model.source).eos_token_id
            stops |= set(more) if isinstance(more, list) else {more}
        vocabulary = self.model.config.get_text_config().vocab_size
        return tuple(sorted(stop for stop in stops if stop is not None and stop < vocabulary))

    def _render_prompt(self, row: Row) -> str:
        if self.tokenizer.chat_template:
            return self._render(as_turns(row.prompt), row.where, reply_follows=True)
        if isinstance(row.prompt, str):
            return self._start + row.prompt
        return self._start + transcript(row.prompt) + "\n\nAssistant:"

    @cached_property
    def _start(self) -> str:
        """What the tokenizer itself puts before a text. A chat template writes its own."""
        start = self.tokenizer.bos_token
        adds_it = start and self.tokenizer.encode("a")[0] == self.tokenizer.bos_token_id
        return self._mark("control", start) if adds_it else ""

    def _render(self, turns: Sequence[Message], where: str, reply_follows: bool) -> str:
        hidden = [
            {key: self._replace("literal", text) for key, text in turn._asdict().items()}
            for turn in turns
        ]
        try:
            text = self.tokenizer.apply_chat_template(
                hidden, tokenize=False, add_generation_prompt=reply_follows, **self._variables
            )
        except TemplateError as error:
            raise InputError(
                f"{where}: the model's chat template says: {first_line(error)}. Change the turns."
            ) from None
        return re.sub(
            rf"<{self._secret}literal(\d+)>",
            lambda found: str(self._encoder.id_to_token(int(found[1]))),
            self._replace("control", str(text)),
        )

    def _replace(self, kind: str, text: str) -> str:
        return self._control.sub(lambda found: self._mark(kind, found[0]), text)

    def _mark(self, kind: str, control: str) -> str:
        return f"<{self._secret}{kind}{self._controls[control]}>"

    def _encode(self, text: str) -> Ids:
        return tuple(self._real_ids.get(number, number) for number in self.text_ids(text))


def policy_chat(settings: PolicySettings) -> Chat:
    """The chat of a model that is to write responses."""
    manifest = Manifest.find(Path(settings.model).expanduser())
    if manifest and manifest.command == "reward":
        raise InputError(f"{settings.model} is a reward run. Give it as --reward, not as --model.")
    return Chat(locate(settings.model), settings.thinking)


def transcript(turns: Sequence[Message]) -> str:
    """A conversation for a model that has no chat template."""
    return "\n\n".join(f"{turn.role.capitalize()}: {turn.content}" for turn in turns)
