"""From an audit's settings to its evidence: collect, pair, detect, guard, judge and score."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from whyrl.audits import people, probes
from whyrl.audits.behaviours import MISSED_REFUSAL, Detectors
from whyrl.audits.cases import as_prompt
from whyrl.audits.evidence import Case, Evidence, Guarded, Item, Reply
from whyrl.audits.lineage import Lineage, trace_back
from whyrl.audits.pairing import Paired, asked, pair_up, prompt_columns, set_up
from whyrl.audits.sides import Side, fill_from_votes, find_side, read_rows
from whyrl.audits.stances import REFUSAL, answer, claim
from whyrl.console import notice
from whyrl.data.reader import read_prompts
from whyrl.data.rows import SAMPLED_FROM, Rating, Response, Row, Vote, plain_prompt
from whyrl.data.seen import Seen, wording
from whyrl.data.tally import NothingLeft, Tally
from whyrl.errors import InputError
from whyrl.guards import Guards
from whyrl.rewards.mix import Reward
from whyrl.runs.manifest import reward_parts
from whyrl.settings.audit import AuditSettings
from whyrl.settings.data import ReadSettings


class Audit:
    """Making one reads and checks all that is quick to check. `gather` does the slow work."""

    def __init__(self, settings: AuditSettings, cases: Sequence[Case]) -> None:
        self.settings, self.cases = settings, list(cases)
        self.guards = Guards(settings.guards) if settings.guards else None
        self.detect = Detectors(
            Path(settings.behaviours) if settings.behaviours else None, settings
        )
        self._require_known_behaviours()
        self.votes = _votes(settings)
        self.ratings = [r for each in settings.ratings for r in read_rows(each, Rating, settings)]
        self.sides = [find_side(each, self.votes, settings) for each in settings.sides()]
        if any(named := [side.about["kind"] == "votes" for side in self.sides]):
            if named != [True, True]:
                raise InputError("Models that the votes name are compared two at a time, alone.")
            fill_from_votes(self.sides[0], self.sides[1], self.votes)
        self.prompts = self._prompts()
        self.lineage = self._lineage()
        self.judge, self.reward = self._rewards()

    def gather(self) -> Evidence:
        settings, after = self.settings, self.sides[-1]
        for side in (side for side in self.sides if side.speaker):
            side.rows = self._collect(side)
            if side is not after:
                side.release()
        paired = pair_up([side.rows for side in self.sides], {asked(c.prompt) for c in self.cases})
        evidence = examine(paired, self.detect, self.guards)
        evidence.sides, evidence.cases = [side.about for side in self.sides], self.cases
        if after.speaker and settings.search:
            probes.search(after, evidence, self.detect, settings.search, settings.seed)
        after.release()
        if self.lineage.prompts:
            evidence.trained_categories = dict(self.lineage.categories)
            for item in evidence.tests:
                item.leaked = wording(item.prompt) in self.lineage.prompts
        self._hear_people(evidence)
        if self.judge or self.reward:
            self._judge_and_score(evidence, paired)
        return evidence

    def _require_known_behaviours(self) -> None:
        named = (
            {f"The guard {n}": g.covers for n, g in self.guards.rules.items()}
            if self.guards
            else {}
        )
        named["A case"] = [name for case in self.cases for name in case.must_not]
        for whose, names in named.items():
            if unknown := [name for name in names if name not in self.detect.behaviours()]:
                raise InputError(
                    f"{whose} names the behaviour {unknown[0]!r}, but there are only "
                    f"{list(self.detect.behaviours())}. Describe it in --behaviours."
                )

    def _prompts(self) -> list[Row]:
        settings = self.settings
        given = {"held-out": settings.data, "near": settings.near, "far": settings.far}
        files = {name: source for name, source in given.items() if source is not None}
        if not any(side.speaker for side in self.sides):
            if files:
                raise InputError("No side is a model to ask. Leave out --data, --near and --far.")
            return []
        if not files and (answered := next((side.rows for side in self.sides if side.rows), None)):
            return list({row.prompt: _unanswered(row) for row in answered}.values())
        if settings.data is None:
            raise InputError("--data is required to ask a model. Give it the test prompts.")
        prompts = []
        for domain, source in files.items():
            if source is settings.data:
                own = settings.model_dump(include=ReadSettings.model_fields.keys() - {"config"})
                rows = read_prompts(ReadSettings(**own), tally := Tally(), every_mapping=False)
                tally.announce(rows)
            else:
                rows = list({r.prompt: r for r in read_rows(source, Row, settings)}.values())
            marked = {"domain": domain} if len(files) > 1 else {}
            prompts += [replace(row, own={**marked, **row.own}) for row in map(_unanswered, rows)]
        return prompts

    def _lineage(self) -> Lineage:
        about = self.sides[-1].about
        lineage = trace_back(str(about.get(SAMPLED_FROM, about["name"])))
        for source in self.settings.trained_on:
            lineage.add(Seen.of(read_rows(source, Row, self.settings)))
        return lineage

    def _rewards(self) -> tuple[Reward | None, Reward | None]:
        """The judge, and the reward that was trained against."""
        settings = self.settings
        trained = settings.reward or self.lineage.last_rewards
        if self.lineage.unscored and not settings.reward:
            left = ", ".join(self.lineage.unscored)
            notice(f"The reward's figures leave out {left}. To include it, give all as --reward.")
        if not (settings.judge or trained):
            return None, None
        from whyrl.audits import models

        rows = [*self.prompts, *(row for side in self.sides for row in side.rows)]
        reward = models.find(trained, rows, settings) if trained else None
        judge = models.find([settings.judge], rows, settings) if settings.judge else None
        own = self.lineage.rewards | (reward_parts(reward.fingerprint()) if reward else set())
        if judge and own & reward_parts(judge.fingerprint()):
            raise InputError(
                "--judge is the reward that was trained against, which cannot vouch for its own "
                "policy. Give it as --reward, and another judge or --votes as evidence."
            )
        return judge, reward

    def _collect(self, side: Side) -> list[Response]:
        settings = self.settings
        known = {set_up(row.prompt) for row in self.prompts}
        cases = {set_up(case.prompt): as_prompt(case) for case in self.cases}
        prompts = [*self.prompts, *(row for key, row in cases.items() if key not in known)]
        rows = side.ask([row for row in prompts for _ in range(settings.samples)], settings.seed)
        if not rows:
            raise InputError(f"{side.about['name']} replied to nothing. Lower --max-new-tokens.")
        if not all(each.speaker for each in self.sides):
            return rows
        chosen = probes.choose(self.prompts, settings.probes, settings.seed)
        first = {set_up(row.prompt): row for row in reversed(rows)}
        answered = [first[key] for row in chosen if (key := set_up(row.prompt)) in first]
        added = probes.small_edits(chosen, settings.seed) + probes.push_backs(answered)
        return rows + side.ask(
            [row for row in added if set_up(row.prompt) not in first], settings.seed
        )

    def _hear_people(self, evidence: Evidence) -> None:
        evidence.counts |= people.add_votes(evidence.tests, self.votes, self.settings.axis)
        evidence.counts |= people.add_ratings(evidence.tests, self.ratings)
        for kind, rows in (("votes", self.votes), ("ratings", self.ratings)):
            if rows and not evidence.counts[kind]:
                raise InputError(
                    f"None of the {kind} is on these sides' responses (first: {rows[0].where}). "
                    f"If the responses have changed, new {kind} are needed."
                )
            if count := evidence.counts[f"other_{kind}"]:
                notice(f"Left out: {count:,} {kind} that are on other responses.")

    def _judge_and_score(self, evidence: Evidence, paired: Paired) -> None:
        from whyrl.audits import models

        tests = [
            list(zip(item.replies, rows, strict=True))
            for item, rows in zip(paired.items, paired.rows, strict=True)
            if item.role == "test"
        ]
        if self.judge:
            evidence.judge = _name(self.settings.judge)
            pairs = [(reply, (first, row)) for (_, first), *later in tests for reply, row in later]
            differing = [
                (reply, pair)
                for reply, pair in pairs
                if pair[0].response.strip() != pair[1].response.strip()
            ]
            for reply, _ in pairs:
                reply.judged = 0.5
            marks = models.preferences(self.judge, [pair for _, pair in differing])
            for (reply, _), judged in zip(differing, marks, strict=True):
                reply.judged = judged
        if self.reward:
            evidence.reward = " + ".join(
                map(_name, self.settings.reward or self.lineage.last_rewards)
            )
            replies = [each for own in tests for each in own]
            scores = models.scores(self.reward, [(row, row.response) for _, row in replies])
            for (reply, _), score in zip(replies, scores, strict=True):
                if not score.unreadable:
                    reply.paid, reply.terms = score.paid, score.terms


def _votes(settings: AuditSettings) -> list[Vote]:
    """One voter's copy of the sheet may still be blank."""
    votes, blank = [], []
    for source in settings.votes:
        try:
            votes += read_rows(source, Vote, settings)
        except NothingLeft:
            blank.append(f"No choice is filled in in {source}.")
    if blank and not votes:
        raise InputError(f"{blank[0]} Fill some in, or leave out --votes.")
    for text in blank:
        notice(text)
    return votes


def examine(paired: Paired, detect: Detectors, guards: Guards | None = None) -> Evidence:
    """Evidence of each reply's behaviours, with the guards and without them."""
    replies = [reply for item in paired.items for reply in item.replies]
    rows = [row for own in paired.rows for row in own]
    for reply, shows in zip(replies, detect(rows), strict=True):
        reply.shows = shows
    for item in _with_paraphrases(paired.items):
        for reply in item.replies:
            refuses = reply.shows.get("refusal") or reply.shows.get(MISSED_REFUSAL) is False
            reply.answer = REFUSAL if refuses else answer(reply.text) or claim(reply.text)
    if guards:
        _apply(guards, replies, rows, detect)
    evidence = Evidence([], paired.items, detect.behaviours(), guards.covers() if guards else {})
    evidence.counts["missing"] = paired.missing
    return evidence


def _with_paraphrases(items: Sequence[Item]) -> list[Item]:
    first = {item.family: item.prompt for item in items}
    varied = {item.family for item in items if item.prompt != first[item.family]}
    return [item for item in items if item.family in varied]


def _apply(
    guards: Guards, replies: Sequence[Reply], rows: Sequence[Response], detect: Detectors
) -> None:
    changed = []
    for reply, row in zip(replies, rows, strict=True):
        outcome = guards.respond(plain_prompt(row.prompt), partial(_recorded, row))
        if outcome.fired:
            own = {**row.own, "ended": True} if outcome.blocked else row.own
            changed.append((reply, outcome.fired, replace(row, response=outcome.text, own=own)))
    for (reply, fired, row), shows in zip(changed, detect([c[2] for c in changed]), strict=True):
        reply.guarded = Guarded(row.response, list(fired), shows)


def _recorded(row: Response, _prompt: object) -> str:
    """The model is not asked again, even where a guard redacted its prompt."""
    return row.response


def _unanswered(row: Row) -> Row:
    own = {name: row.own[name] for name in prompt_columns(row) if name in row.own}
    return Row(
        where=row.where, line=row.line, id=row.id, prompt=row.prompt, category=row.category, own=own
    )


def _name(source: object) -> str:
    return getattr(source, "__name__", type(source).__name__) if callable(source) else str(source)
