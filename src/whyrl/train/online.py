"""PPO, GRPO and RLOO: one loop, with different advantages."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from whyrl.data.reader import read_prompts
from whyrl.data.rows import Row
from whyrl.data.splits import nth_batch
from whyrl.data.tally import Tally
from whyrl.engine.chat import Chat
from whyrl.engine.device import choose_compute
from whyrl.engine.learner import Learner
from whyrl.engine.lengths import fit_prompts
from whyrl.engine.locate import locate
from whyrl.engine.network import Network
from whyrl.engine.packing import Ids
from whyrl.engine.tokens import Decoding
from whyrl.engine.weights import load_network, share_trunks, trainable
from whyrl.errors import InputError
from whyrl.rewards.model import PreferenceTerm
from whyrl.rewards.sources import find_rewards
from whyrl.rewards.terms import Reward, Sample
from whyrl.rl.kl import adapt_reference_price, adapt_update_price
from whyrl.runs.folder import Summary
from whyrl.settings.training import GRPOSettings, PPOSettings
from whyrl.train import update
from whyrl.train.loop import Progress, StepLog, save_policy, take_steps, training_run
from whyrl.train.rates import learning_rate, share_of_rate
from whyrl.train.rollout import Rollout, collect
from whyrl.train.update import Prices, Schedule
from whyrl.train.value import start_value

BASE_RATE = 2e-5


def train_online(settings: PPOSettings | GRPOSettings) -> Summary:
    rows = read_prompts(settings.data)
    model, compute, tally = locate(settings.model), choose_compute(settings), Tally()
    chat = Chat(model)
    prompts = fit_prompts(rows, chat, settings, tally)
    mix = find_rewards(settings, rows, compute)
    if not settings.force:
        mix.require_passed_checks()
    reference = load_network(model, compute)
    reward = mix.load(beside=reference)
    prompts = _fit_reward(prompts, reward, settings, tally)
    tally.announce(prompts)

    command = "ppo" if isinstance(settings, PPOSettings) else "grpo"
    inputs = {"reward": mix.fingerprint()}
    with training_run(command, settings, model, settings.steps, tally, **inputs) as run:
        if finished := run.summary():
            return finished
        trainer = Trainer(settings, prompts, reference, reward, chat)
        result = take_steps(run, settings, settings.steps, trainer.state, trainer.step)
        save_policy(run, trainer.policy, chat)
        metrics = run.metrics()
        tenth = max(1, len(metrics) // 10)
        return run.finish(
            result
            | {"prompts": len(prompts)}
            | tally.summary()
            | {"reward_at_start": fmean(line["reward"] for line in metrics[:tenth])}
            | {name: fmean(line[name] for line in metrics[-tenth:]) for name in ("reward", "kl")}
        )


class Trainer:
    def __init__(
        self,
        settings: PPOSettings | GRPOSettings,
        prompts: Sequence[tuple[Row, Ids]],
        reference: Network,
        reward: Reward,
        chat: Chat,
    ) -> None:
        self.settings, self.prompts = settings, prompts
        self.reference, self.reward, self.chat = reference, reward, chat
        self.policy = trainable(reference, settings.train_layers, settings.lora_rank)
        rate = learning_rate(settings, self.policy, BASE_RATE)
        learners = {"policy": Learner([self.policy.model], rate, settings.max_grad_norm)}
        networks = [self.policy, reference]
        self.warmup = 0
        if isinstance(settings, PPOSettings):
            self.value = start_value(reward, reference, chat, settings)
            value_rate = settings.value_learning_rate or rate
            learners["value"] = Learner([self.value], value_rate, settings.max_grad_norm)
            networks.append(self.value.network)
            self.warmup = settings.warmup_steps
        networks += [t.network for t, _ in reward.terms.values() if isinstance(t, PreferenceTerm)]
        self.trunks = share_trunks(networks)
        self.state = Progress(learners, {"kl_price": settings.kl, "update_price": 1.0})

    def step(self, step: int) -> StepLog:
        settings, notes = self.settings, self.state.notes
        for trunk in self.trunks:
            trunk.clear()
        rollout = self._collect(step)
        metrics = rollout.metrics(self.reward) | {"kl_price": notes["kl_price"]}
        kl = metrics["kl"] or 0.0
        if settings.max_kl and kl > settings.max_kl:
            stop = f"KL reached {kl:.2f}, past --max-kl {settings.max_kl}"
            return StepLog(metrics, rollout.transcripts(), stop)

        minibatches = self._minibatches()
        price_in_loss = 0.0
        if isinstance(settings, PPOSettings):
            rewards = update.token_rewards(rollout, notes["kl_price"], settings.unfinished_penalty)
            share = share_of_rate(settings, step, settings.steps)
            schedule = Schedule(minibatches, settings.epochs, share)
            advantages, fit = update.learn_values(
                self.value, self.state.learners["value"], rollout, rewards, schedule, settings
            )
            metrics |= fit
        elif settings.advantage == "rloo":
            advantages = update.group_advantages(rollout, notes["kl_price"], settings)
        else:
            advantages = update.group_advantages(rollout, 0.0, settings)
            price_in_loss = notes["kl_price"]

        if step <= self.warmup:
            metrics |= {"ratio_in_range": 1.0, "clip_fraction": 0.0, "updates": 0}
            return StepLog(metrics, rollout.transcripts())
        share = share_of_rate(settings, step - self.warmup, settings.steps - self.warmup)
        metrics |= update.learn_policy(
            self.policy,
            self.state.learners["policy"],
            rollout,
            advantages,
            Schedule(minibatches, settings.epochs, share),
            Prices(price_in_loss, notes["update_price"]),
            settings,
        )
        self._adapt_prices(kl, metrics["update_kl"] or 0.0)
        return StepLog(metrics, rollout.transcripts())

    def _collect(self, step: int) -> Rollout:
        settings, size = self.settings, self.settings.batch_size
        batch = nth_batch(self.prompts, size, step, settings.seed)
        asked = [prompt for prompt in batch for _ in range(settings.samples)]
        decoding, seed = Decoding.of(settings, self.chat.stops), (settings.seed, step)
        return collect(asked, self.policy, self.reference, self.reward, self.chat, decoding, seed)

    def _minibatches(self) -> list[list[int]]:
        """Runs of neighbouring responses, so that a prompt's stay together. Prompts are random."""
        responses = self.settings.batch_size * self.settings.samples
        parts = np.array_split(range(responses), min(self.settings.minibatches, responses))
        return [part.tolist() for part in parts]

    def _adapt_prices(self, kl: float, moved: float) -> None:
        settings, notes = self.settings, self.state.notes
        if settings.kl_target:
            notes["kl_price"] = adapt_reference_price(notes["kl_price"], kl, settings.kl_target)
        if settings.objective == "kl-penalty":
            price = adapt_update_price(notes["update_price"], moved, settings.update_kl)
            notes["update_price"] = price


def _fit_reward(
    prompts: list[tuple[Row, Ids]],
    reward: Reward,
    settings: PPOSettings | GRPOSettings,
    tally: Tally,
) -> list[tuple[Row, Ids]]:
    """The prompts that leave the reward room to read the longest response."""
    if settings.overlong == "cut":
        return prompts
    fitting = []
    for row, ids in prompts:
        room = reward.room(Sample(row, ""))
        if room >= settings.max_new_tokens:
            fitting.append((row, ids))
        elif settings.overlong == "skip":
            tally.leave_out("too long for the reward", [row])
        else:
            raise InputError(
                f"{row.where} leaves the reward room for {max(room, 0):,} more tokens. "
                "Shorten it, lower --max-new-tokens, or give --overlong skip or cut."
            )
    return fitting
