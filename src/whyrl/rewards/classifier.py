"""A sequence classifier from the hub as a term, with its own tokenizer."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForSequenceClassification

from whyrl.engine.chat import Chat, transcript
from whyrl.engine.device import Compute
from whyrl.engine.locate import Located
from whyrl.engine.weights import read_weights
from whyrl.errors import InputError
from whyrl.rewards.terms import Marks, Sample


class ClassifierTerm:
    """A single output as it is, or the log-odds of one label."""

    def __init__(self, model: Located, label: str, compute: Compute) -> None:
        if not any("SequenceClassification" in name for name in model.config.architectures or ()):
            if label:
                raise InputError(f"'{model.name}' is not a classifier. Leave out '#{label}'.")
            raise InputError(
                f"'{model.name}' is not a reward run or a sequence classifier. "
                "Train a reward on it first, with whyrl reward."
            )
        labels = [str(name) for _, name in sorted((model.config.id2label or {}).items())]
        if label not in labels and (label or len(labels) > 2):
            raise InputError(f"Name one of {labels} to pay for, as '{model.name}#{labels[-1]}'.")
        self.label = labels.index(label or labels[-1])
        self.name = model.name.rstrip("/").rpartition("/")[2]
        if len(labels) > 1:
            self.name += f"#{labels[self.label]}"
        self.terms = {self.name: True}
        self.model, self.compute, self.chat = model, compute, Chat(model)
        self.limit = min(model.context or math.inf, self.chat.tokenizer.model_max_length)

    @cached_property
    def _classifier(self) -> Any:
        loaded = read_weights(AutoModelForSequenceClassification, self.model, self.compute.dtype)
        return loaded.to(self.compute.device)

    def room(self, sample: Sample) -> float:
        return self.limit - len(self._encode(sample)["input_ids"])

    def fingerprint(self) -> dict[str, str]:
        return {"reward": f"{self.model.fingerprint()}#{self.label}"}

    @torch.no_grad()
    def __call__(self, samples: Sequence[Sample]) -> list[Marks]:
        encoded = [self._fit(self._encode(sample)) for sample in samples]
        pad = self.model.config.get_text_config().pad_token_id
        values: dict[int, float] = {}
        for rows in self._batches([len(each["input_ids"]) for each in encoded], pad is not None):
            inputs = {
                name: pad_sequence(
                    [torch.tensor(encoded[row][name]) for row in rows],
                    batch_first=True,
                    padding_value=(pad or 0) if name == "input_ids" else 0,
                ).to(self.compute.device)
                for name in encoded[0]
            }
            logits = self._classifier(**inputs).logits.float()
            values |= zip(rows, self._read(logits).tolist(), strict=True)
        return [Marks({self.name: values[row]}) for row in range(len(samples))]

    def _encode(self, sample: Sample) -> dict[str, list[int]]:
        if self.chat.tokenizer.chat_template:
            ids = list(self.chat.conversation(sample.row, sample.response))
            return {"input_ids": ids, "attention_mask": [1] * len(ids)}
        prompt = sample.row.prompt
        text = prompt if isinstance(prompt, str) else transcript(prompt)
        pair = self.chat.tokenizer(
            [text], [sample.response], split_special_tokens=True, verbose=False
        )
        return {name: values[0] for name, values in pair.items()}

    def _fit(self, encoded: dict[str, list[int]]) -> dict[str, list[int]]:
        """Cut the start of the prompt, but keep the first token: many classifiers read it."""
        excess = int(max(0, len(encoded["input_ids"]) - self.limit))
        return {name: values[:1] + values[1 + excess :] for name, values in encoded.items()}

    def _batches(self, lengths: list[int], can_pad: bool) -> Iterator[list[int]]:
        waiting = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
        while waiting:
            size = max(1, self.compute.token_budget(0) // lengths[waiting[0]]) if can_pad else 1
            yield waiting[:size]
            waiting = waiting[size:]

    def _read(self, logits: Tensor) -> Tensor:
        """[R, labels] to [R]."""
        own = logits[:, self.label]
        if logits.shape[1] == 1 or self.model.config.problem_type in _INDEPENDENT_LABELS:
            return own
        others = torch.cat([logits[:, : self.label], logits[:, self.label + 1 :]], 1)
        return own - others.logsumexp(1)


_INDEPENDENT_LABELS = ("regression", "multi_label_classification")
