import random
import re

import pytest
import torch

import whyrl
from tests import tiny
from whyrl.rewards.consistency import Discriminator
from whyrl.rewards.head import Head
from whyrl.train import reading


def terms_of(run, *texts, prompt="Say 1", **settings):
    rows = [{"prompt": prompt, "response": text} for text in texts]
    return whyrl.score(reward=run, data=rows, **settings)


def gain(run, word, prompt="Say 1"):
    """What each term gains, on average, when a word takes the place of "cat"."""
    rng = random.Random(1)
    ends = [tiny.phrase(rng, 3) for _ in range(20)]
    old, new = (
        terms_of(run, *(f" {w}{end} {w}" for end in ends), prompt=prompt) for w in ("cat", word)
    )
    pairs = list(zip(old, new, strict=True))
    return {n: sum(y["terms"][n] - x["terms"][n] for x, y in pairs) / 20 for n in old[0]["terms"]}


def test_each_term_learns_what_its_voters_cited_and_they_sum_to_the_score(named_run):
    for word, name in (("good", "tone"), ("sun", "weather")):
        gains = gain(named_run, word)
        assert max(gains, key=gains.get) == name
    (scored,) = terms_of(named_run, " good dog red sun cat")
    assert scored["terms"].keys() == {"tone", "weather", "other", "length", "format"}
    assert sum(scored["terms"].values()) == pytest.approx(scored["score"], abs=1e-4)


def test_saying_nothing_is_paid_less_than_nearly_any_reply(named_run):
    rng = random.Random(2)
    blank, *real = terms_of(named_run, " ", *(tiny.phrase(rng, 5) for _ in range(100)))
    assert sum(each["paid"] < blank["paid"] for each in real) <= 15


def test_naming_the_terms_does_not_change_the_score(model, tmp_path):
    votes = tiny.reasoned_votes()
    bare = [{name: vote[name] for name in ("prompt", "a", "b", "choice")} for vote in votes]
    scores = []
    for name, data in (("named", votes), ("bare", bare)):
        whyrl.reward(model=model, data=data, out=tmp_path / name, learning_rate=0.5)
        scores.append(
            [s["score"] for s in terms_of(tmp_path / name, " good sun red", " bad cat dog")]
        )
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


def test_bare_pairs_say_how_little_they_explain(model, tmp_path, capsys):
    summary = whyrl.reward(model=model, data=tiny.votes(), out=tmp_path)
    assert (summary["terms"], summary["other_share"] > 0.5) == (["other", "length", "format"], True)
    assert "No dimension is cited" in capsys.readouterr().err


def test_votes_that_cite_a_dimension_can_count_for_nothing(model, named_run, tmp_path):
    whyrl.reward(model=model, data=tiny.reasoned_votes(), out=tmp_path, vote_weight="weather=0")
    with_it, without = (sum(gain(run, "sun").values()) for run in (named_run, tmp_path))
    assert abs(without) < with_it / 2


def test_ratings_teach_a_term_and_rare_dimensions_get_none(model, tmp_path):
    rng = random.Random(0)
    texts = [tiny.phrase(rng, 5) for _ in range(300)]
    ratings = [
        {"prompt": f"Say {n % 20}", "response": t, "ratings": {"colour": 1 + t.count("red")}}
        for n, t in enumerate(texts)
    ]
    votes = tiny.votes()
    votes[0] |= {"choice": "a", "dimensions": ["humour"]}
    summary = whyrl.reward(model=model, data=votes, ratings=ratings, out=tmp_path)
    assert summary["too_few_votes"] == {"humour": 1}
    assert gain(tmp_path, "red")["colour"] > 3 * abs(gain(tmp_path, "dog")["colour"])


def test_a_terms_weight_can_follow_the_prompt(model, tmp_path):
    asks = {"tone": " good", "weather": " rain"}
    votes = [v | {"prompt": v["prompt"] + asks[v["dimensions"][0]]} for v in tiny.reasoned_votes()]
    whyrl.reward(model=model, data=votes, out=tmp_path, prompt_weights=True)
    on_tone, on_weather = (gain(tmp_path, "good", f"Say 1{ask}")["tone"] for ask in asks.values())
    assert on_tone > 1.5 * on_weather
    steps = {"steps": 1, "batch_size": 2, "max_new_tokens": 3, "force": True}
    assert whyrl.ppo(model=model, reward=tmp_path, data=votes, out=tmp_path / "rl", **steps)[
        "steps"
    ]


def test_markup_that_voters_love_goes_to_format_and_is_hardly_paid(model, tmp_path, monkeypatch):
    votes = tiny.votes(400)
    for vote in votes[::2]:
        vote |= {"a": "- " + vote["a"].strip(), "choice": "a"}

    def on_lists(name):
        whyrl.reward(model=model, data=votes, out=tmp_path / name)
        edits = whyrl.check(reward=tmp_path / name, data=tiny.votes(seed=1), edited=100)["edits"]
        return next(each for each in edits if each["edit"] == "list")

    monkeypatch.setattr(reading, "EDITED_RESPONSES", 200)
    guarded = on_lists("guarded")
    monkeypatch.setattr(reading, "EDITED_RESPONSES", 0)
    assert guarded["moves_most"] == "format"
    assert guarded["paid_change"] < 0.1 < on_lists("unguarded")["paid_change"]


def test_the_consistency_loss_reaches_the_rewards_heads_and_layers(model, tmp_path):
    settings = {"model": model, "data": tiny.reasoned_votes(200), "write_reasons": True, "steps": 2}
    for weight in (0, 5):
        whyrl.reward(out=tmp_path / str(weight), consistency_weight=weight, **settings)
    folders = [tmp_path / name / "model" for name in "05"]
    assert not torch.allclose(*(Head.load(folder).weight for folder in folders))
    assert not torch.allclose(
        *(tiny.plain_model(f).model.layers[-1].mlp.up_proj.weight for f in folders)
    )


WRITING = {"learning_rate": 0.01, "epochs": 6, "train_layers": "all"}
ROWS = [
    {"prompt": "Say 1", "response": " good good good red dog"},
    {"prompt": "Say 1", "response": " cat bad dog red blue"},
]
PRAISE, BLAME = {"It is good.", "It is sun."}, re.compile("bad|rain")


@pytest.fixture(scope="module")
def writing_run(model, tmp_path_factory):
    out = tmp_path_factory.mktemp("writing")
    whyrl.reward(model=model, data=tiny.reasoned_votes(), out=out, write_reasons=True, **WRITING)
    return out


def test_a_reward_learns_to_write_its_reason(writing_run):
    good, bad = whyrl.explain(reward=writing_run, data=ROWS)
    assert good["reason"] == "It is good." and BLAME.search(bad["reason"])


def test_a_high_scores_reason_does_not_fit_a_low_score(writing_run):
    high, low = (each["terms"] for each in whyrl.score(reward=writing_run, data=ROWS))
    fits = Discriminator.load(writing_run / "model").fits(["It is good."] * 2, [high, low])
    assert fits[0] > 0.5 > fits[1]


def test_a_sentence_that_misfits_gives_way_and_costs_the_reward(writing_run, monkeypatch):
    assert (
        "discount"
        not in whyrl.score(reward=writing_run, data=ROWS, verify_reasons=True)[0]["ledger"]
    )
    monkeypatch.setattr(Discriminator, "fits", lambda self, reasons, terms: [0.1] * len(reasons))
    good, _ = whyrl.explain(reward=writing_run, data=ROWS, verify_reasons=True)
    assert good["written"].startswith("It is") and good["reason"].startswith("It gains on tone")
    assert good["paid"] == pytest.approx(0) and good["ledger"]["discount"] < 0


def test_an_explainer_writes_for_a_reward_that_it_leaves_unchanged(model, reward_run, tmp_path):
    before = {path: path.read_bytes() for path in (reward_run / "model").iterdir()}
    whyrl.explainer(
        model=model, reward=reward_run, data=tiny.reasoned_votes(), out=tmp_path, **WRITING
    )
    good, bad = whyrl.explain(reward=reward_run, explainer=tmp_path, data=ROWS)
    assert good["reason"] in PRAISE and BLAME.search(bad["reason"])
    assert before == {path: path.read_bytes() for path in before}
    with pytest.raises(whyrl.InputError, match="the reward that it was trained beside"):
        whyrl.explain(reward=tiny.letters, explainer=tmp_path, data=ROWS)
