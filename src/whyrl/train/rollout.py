"""One step's samples, with their rewards and their KL to the reference."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

import torch
from torch import Tensor

from whyrl.data.rows import Row, plain_prompt
from whyrl.engine.chat import Chat
from whyrl.engine.logprobs import logprobs
from whyrl.engine.network import Network
from whyrl.engine.packing import Exchange, Ids, Pack
from whyrl.engine.passes import read_tokens
from whyrl.engine.sampler import Draw, sample
from whyrl.engine.tokens import Decoding
from whyrl.errors import RewardError
from whyrl.rewards.mix import Reward, Score
from whyrl.rewards.terms import Sample
from whyrl.team import Team

TRANSCRIPTS = 8


@dataclass(frozen=True)
class Draws:
    """R responses, with the K to each prompt side by side, and how they were drawn."""

    each: list[Draw]
    decoding: Decoding

    def exchanges(self, members: Sequence[int]) -> dict[int, Exchange]:
        return {member: self.each[member].exchange for member in members}

    def unlisted(self) -> "Draws":
        """Without the shortlists of top-k and top-p, as the reference must see them.

        Held to the policy's shortlist, it would agree with any policy that is sure of itself.
        """
        return Draws([replace(draw, allowed=None) for draw in self.each], self.decoding)

    def logprobs(self, network: Network, pack: Pack) -> Tensor:
        """[N] log-probabilities under `network`, with the sampler's temperature and limits."""
        shortlists = {m: kept for m in pack.members if (kept := self.each[m].allowed) is not None}
        return logprobs(network, pack, self.decoding, pack.join(shortlists) if shortlists else None)

    def all_logprobs(self, network: Network, members: Sequence[int]) -> dict[int, Tensor]:
        """Each member's, on the CPU."""
        return read_tokens(network, self.exchanges(members), partial(self.logprobs, network))


@dataclass(frozen=True)
class Rollout:
    draws: Draws
    samples: list[Sample]
    scores: list[Score]
    reference: list[Tensor]
    """The reference's log-probabilities of each response's tokens."""
    kl: list[Tensor]
    """The policy's less the reference's. Their expected value is the KL between the two."""

    def outcomes(self, unfinished_penalty: float) -> Tensor:
        """[R] paid rewards, less the penalty where a response never ended."""
        unfinished = torch.tensor([not draw.ended for draw in self.draws.each])
        return torch.tensor([s.paid for s in self.scores]) - unfinished_penalty * unfinished

    def ledger(self, kl_price: float, unfinished_penalty: float) -> dict[str, float]:
        """The mean of each line. They sum to the mean of what the responses' tokens receive."""
        names = dict.fromkeys(name for score in self.scores for name in score.ledger)
        lines = {name: fmean(s.ledger.get(name, 0) for s in self.scores) for name in names}
        lines["kl"] = -kl_price * fmean(float(kl.sum()) for kl in self.kl)
        lines["unfinished"] = -unfinished_penalty * fmean(not d.ended for d in self.draws.each)
        return lines

    def metrics(self, reward: Reward) -> dict[str, float | None]:
        draws = self.draws.each
        metrics: dict[str, float | None] = {
            "reward": fmean(score.paid for score in self.scores),
            "kl": fmean(float(kl.sum()) for kl in self.kl),
            "entropy": float(torch.cat([draw.entropy for draw in draws]).mean()),
            "length": fmean(len(draw.exchange.response) for draw in draws),
            "ended": fmean(draw.ended for draw in draws),
            "cut_for_reward": sum(reward.room(sample) < 0 for sample in self.samples),
        }
        for name in reward.terms:
            values = [score.terms[name] for score in self.scores if name in score.terms]
            metrics[f"term/{name}"] = fmean(values) if values else None
            if len(values) < len(draws):
                metrics[f"term_missing/{name}"] = len(draws) - len(values)
        return metrics

    def transcripts(self) -> list[dict[str, object]]:
        """A few samples, spread evenly from the best paid to the worst."""
        ranked = sorted(range(len(self.scores)), key=lambda i: -self.scores[i].paid)
        places = torch.linspace(0, len(ranked) - 1, min(TRANSCRIPTS, len(ranked))).round().int()
        return [
            {
                "prompt": plain_prompt(self.samples[i].row.prompt),
                "response": self.samples[i].response,
                "ended": self.draws.each[i].ended,
                "reward": self.scores[i].paid,
                "terms": self.scores[i].terms,
                "reason": self.scores[i].reason,
                "kl": float(self.kl[i].sum()),
            }
            for i in (ranked[place] for place in places.tolist())
        ]


@torch.no_grad()
def collect(
    prompts: Sequence[tuple[Row, Ids]],
    policy: Network,
    reference: Network,
    reward: Reward,
    chat: Chat,
    decoding: Decoding,
    seed: Sequence[int],
) -> Rollout:
    asked = [ids for _, ids in prompts]
    draws = Draws(sample(policy, asked, decoding, seed, trunk=policy.trunk), decoding)
    members = range(len(prompts))
    theirs = draws.unlisted().all_logprobs(reference, members)
    # Past the RoPE switch, a whole response is read otherwise than its start was when sampled.
    switched = [m for m in members if len(draws.each[m].exchange) > policy.traits.rope_switch]
    ours = {m: draws.each[m].logprobs for m in members} | draws.all_logprobs(policy, switched)
    samples = [
        Sample(row, chat.decode(draw.exchange.response), draw.exchange.response)
        for (row, _), draw in zip(prompts, draws.each, strict=True)
    ]
    kl = [ours[member] - theirs[member] for member in members]
    scores = scores_of(reward, samples, policy.team)
    if 2 * sum(score.unreadable for score in scores) > len(scores):
        raise RewardError(
            "Most of the judge's replies cannot be read. Mend it, then run this again."
        )
    return Rollout(draws, samples, scores, [theirs[member] for member in members], kl)


def scores_of(reward: Reward, samples: Sequence[Sample], team: Team) -> list[Score]:
    """Each process scores its own prompts' responses."""
    prompts = [each.row.prompt for each in samples]
    return team.map(prompts, lambda own: reward([samples[place] for place in own]) if own else [])
