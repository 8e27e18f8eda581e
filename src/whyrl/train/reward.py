"""Training a reward from votes: fit the head on frozen states, then tune the top layers with it.

A few thousand noisy votes are often too few to tune layers on. So the tuned model is kept only if
it predicts held-out prompts better than the head alone did.
"""

import copy
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from statistics import fmean, stdev

from torch import Tensor

from whyrl.console import notice
from whyrl.data.reader import read
from whyrl.data.rows import Vote
from whyrl.data.splits import hold_out
from whyrl.data.tally import Tally
from whyrl.engine.chat import Chat
from whyrl.engine.device import choose_compute
from whyrl.engine.learner import Learner
from whyrl.engine.locate import locate
from whyrl.engine.network import Network
from whyrl.engine.packing import Exchange, Pack
from whyrl.engine.weights import load_network, merge_adapters, save_network, share_trunks, trainable
from whyrl.files import atomically
from whyrl.rewards.accuracy import accuracies, failed_check
from whyrl.rewards.model import Head, pool
from whyrl.runs.folder import MODEL, Run, Summary
from whyrl.settings.training import RewardSettings
from whyrl.train.loop import Progress, StepLog, plan_batches, take_steps, training_run
from whyrl.train.pairs import Pair, PairBatch, make_pairs
from whyrl.train.probe import Reading, fit_head, read_pairs, standardise
from whyrl.train.rates import apply_update, learning_rate

BASE_RATE = 2e-5
MOST_RESPONSES_READ = 4096
"""So many are enough to start the head on before tuning, and to scale it on afterwards."""


def train_reward(settings: RewardSettings) -> Summary:
    votes = read(settings, Vote, tally := Tally())
    model, compute = locate(settings.model), choose_compute(settings)
    chat = Chat(model)
    pairs = make_pairs(votes, chat, settings, tally, end=False)
    train, held = hold_out(pairs, Pair.prompt, settings.validation, settings.seed)
    plan = plan_batches(train, Pair.prompt, settings.batch_size, settings)
    used = list(dict.fromkeys(chain(*plan)))
    first = _first_pairs(used)

    with training_run("reward", settings, votes, model, len(plan), tally) as run:
        if finished := run.summary():
            return finished
        network = trainable(load_network(model, compute), settings.train_layers, settings.lora_rank)
        share_trunks([network])
        untuned = read_pairs(network, first + held)
        probe, penalty = fit_head(Reading.of(first, untuned))

        head = copy.deepcopy(probe)
        result = _tune(run, network, head, plan, settings)
        pooled = read_pairs(network, first + held)
        result |= {"votes": len(votes), "train": len(used), "validation": len(held)}
        result |= tally.summary() | {"kept": "tuned layers"}

        if held:
            before, after = Reading.of(held, untuned), Reading.of(held, pooled)
            gains = before.losses(probe) - after.losses(head)
            result["tuning_gain"] = float(gains.mean())
            if settings.keep == "tuned" or _clearly_positive(held, gains):
                result |= _validation(held, after, head)
            else:
                notice(
                    "Tuned layers were not clearly better on held-out prompts: keeping the head."
                )
                result |= _validation(held, before, probe) | {"kept": "head alone"}
                del network
                network = load_network(model, compute)
                # Nothing is left to choose, so every vote can teach, the held-out ones too.
                pooled = untuned | read_pairs(network, used[len(first) :])
                head, penalty = fit_head(Reading.of(used + held, pooled))
        else:
            notice("No prompt is held out, so this reward is unchecked. Try it with whyrl check.")

        standardise(head, Reading.of(first + held, pooled))
        with atomically(run.folder / MODEL) as draft:
            save_network(network, chat, draft)
            head.save(draft)
        return run.finish(result | {"head_penalty": penalty})


def _tune(
    run: Run, network: Network, head: Head, plan: Sequence[Sequence[Pair]], settings: RewardSettings
) -> Summary:
    rate = learning_rate(settings, network, BASE_RATE)
    learner = Learner([network.body, head.to(network.compute.device)], rate, settings.max_grad_norm)

    def take(step: int) -> StepLog:
        batch = PairBatch.of(plan[step - 1])

        def score(pack: Pack) -> Tensor:
            scores: Tensor = head(pool(network, pack), batch.characters[pack.members])
            return scores

        metrics = batch.metrics(batch.backward(network, score))
        return StepLog(metrics | apply_update(learner, settings, step, len(plan)))

    state = Progress({"reward": learner}, buffers=dict(head.named_buffers()))
    result = take_steps(run, settings, len(plan), state, take)
    merge_adapters(network)
    head.cpu()
    return result


def _first_pairs(pairs: list[Pair]) -> list[Pair]:
    responses: set[Exchange] = set()
    for count, pair in enumerate(pairs):
        responses |= {pair.a, pair.b}
        if len(responses) > MOST_RESPONSES_READ:
            return pairs[:count]
    return pairs


def _clearly_positive(pairs: Sequence[Pair], gains: Tensor) -> bool:
    """Whether the mean over prompts of the [C] gains is above its standard error."""
    by_prompt = defaultdict(list)
    for pair, gain in zip(pairs, gains.tolist(), strict=True):
        by_prompt[pair.prompt()].append(gain)
    means = [fmean(own) for own in by_prompt.values()]
    return len(means) > 1 and fmean(means) > stdev(means) / len(means) ** 0.5


def _validation(pairs: Sequence[Pair], reading: Reading, head: Head) -> Summary:
    batch = reading.batch
    paid = head.paid(reading.states, batch.tokens)
    margins = batch.margins(paid + head.length(batch.characters)).tolist()
    paid_margins = batch.margins(paid).tolist()
    measured = accuracies([pair.comparison for pair in pairs], margins, paid_margins)
    measured["loss"] = float(reading.losses(head).mean())
    named = {f"validation_{name}": value for name, value in measured.items()}
    return {**named, "failed_check": failed_check(measured)}
