import random

import pytest

import whyrl
from tests import tiny
from whyrl import InputError
from whyrl.stats.estimates import clustered_share


def vote(a, b, choice="a", **more):
    return {"prompt": "p", "a": a, "b": b, "choice": choice} | more


def loud(completions):
    return [text.count("!") for text in completions]


def words(completions):
    return [len(text.split()) for text in completions]


def test_accuracy_stands_beside_voters_experts_categories_and_other_domains():
    votes = [
        vote("x!", "y", c, annotator=n, category="one") for n, c in zip("pqr", "aab", strict=True)
    ]
    votes += [vote("u", "v!", annotator="p", category="two", prompt="other")]
    found = whyrl.check(reward=loud, data=votes, expert="r", far=[vote("a!", "b")])
    assert (found["accuracy"], found["agrees_with_a_voter"]) == (0.5, 0.5)
    assert (found["voters_agree"], found["agrees_with_an_expert"]) == (pytest.approx(1 / 3), 0)
    assert [(c["category"], c["accuracy"]) for c in found["categories"]] == [("one", 1), ("two", 0)]
    assert [(t["votes"], t["accuracy"]) for t in found["transfer"]] == [("far", 1)]


def test_a_reward_that_pays_for_padding_and_misses_negation_is_told_so():
    votes = [vote("It is late. We are sorry.", "No."), vote("Fine, it is done.", "Hm ok")]
    own = [
        {
            "prompt": "p",
            "chosen": "a b",
            "rejected": "a",
            "category": "cut",
            "dimensions": ["words"],
        }
    ]
    found = whyrl.check(reward=words, data=votes, edits=own)
    assert any(line.startswith("It pays for padding") for line in found["findings"])
    assert any("does not notice negation" in line for line in found["findings"])
    assert found["edits"][-1].items() >= {"edit": "own: cut", "falls": 1, "as_named": True}.items()


def test_a_named_reward_is_checked_against_peoples_reasons_on_a_page(named_run, tmp_path):
    votes = [v | {"category": f"<i>{v['prompt'][-1]}"} for v in tiny.reasoned_votes(300, seed=1)]
    found = whyrl.check(reward=named_run, data=votes, out=tmp_path / "check.html", edited=4)
    assert found["reason_auc"] > 0.7 and found["reason_is_cited"] > found["commonest_is_cited"]
    assert found["calibration"]["error"] < 0.12 and found["other_share"] < 0.3
    assert "which flatters it" in found["findings"][0]
    page = (tmp_path / "check.html").read_text("utf-8")
    assert f"{found['accuracy']:.0%}" in page and "&lt;i&gt;" in page and "<i>" not in page


def test_rl_stops_after_a_check_that_found_the_reward_no_better_than_chance(model, tmp_path):
    whyrl.reward(model=model, data=tiny.votes(400), out=tmp_path / "reward")
    contrary = [v | {"a": v["b"], "b": v["a"], "prompt": "New"} for v in tiny.votes(400, seed=1)]
    found = whyrl.check(reward=tmp_path / "reward", data=contrary, edited=0)
    assert found["findings"][0].startswith("Do not train against this reward")
    given = {"model": model, "reward": tmp_path / "reward", "data": tiny.prompts(), "steps": 1}
    with pytest.raises(whyrl.InputError, match=r"no better than chance.*--force"):
        whyrl.ppo(out=tmp_path / "rl", **given)


def test_a_function_that_failed_its_check_stops_rl_too_but_not_in_another_mix(model, tmp_path):
    def constant(completions):
        return [1.0] * len(completions)

    whyrl.check(reward=constant, data=tiny.votes(400), edited=0)
    given = {"model": model, "data": tiny.prompts(), "steps": 1, "max_new_tokens": 2}
    with pytest.raises(whyrl.InputError, match=r"no better than chance.*--force"):
        whyrl.grpo(reward=constant, out=tmp_path / "alone", **given)
    assert whyrl.grpo(reward=[constant, tiny.letters], out=tmp_path / "mix", **given)["steps"] == 1


@pytest.mark.parametrize("prompts", [4, 40])
def test_the_interval_covers_when_prompts_differ(prompts):
    rng, covered = random.Random(0), 0
    for _ in range(500):
        shares = [rng.betavariate(8, 2) for _ in range(prompts)]
        found = clustered_share([[rng.random() < p for _ in range(30)] for p in shares])
        covered += found.low <= 0.8 <= found.high
    assert covered >= 0.93 * 500


def test_explain_finds_the_sentence_and_the_term_that_decided():
    (found,) = whyrl.explain(
        reward=[loud, words], reward_weight=[5, 0.1], data=[vote("Hi there. Go!! Bye.", "Hi.")]
    )
    assert (found["prefers"], found["deciding"]) == ("a", "loud")
    assert found["shares"] == pytest.approx({"loud": 10 / 10.3, "words": 0.3 / 10.3})
    assert found["a"]["sentences"][0] == {
        "text": "Go!!",
        "effect": pytest.approx(10.1),
        "term": "loud",
    }


def test_explain_quotes_people_on_the_likest_response_but_never_a_model(model, tmp_path):
    votes = tiny.reasoned_votes(100)
    votes[0] |= {"a": " good good sun sun good", "choice": "a", "reason": "lovely"}
    votes[1] |= {
        "a": " good good sun sun sun",
        "choice": "a",
        "reason": "drafted",
        "reason_by": "m",
    }
    whyrl.reward(model=model, data=votes, out=tmp_path)
    rows = [{"prompt": vote["prompt"], "response": vote["a"]} for vote in votes[:2]]
    first, second = (each["people_said"] for each in whyrl.explain(reward=tmp_path, data=rows))
    assert first[0] == {
        "reason": "lovely",
        "about": "a",
        "line": 1,
        "likeness": pytest.approx(1, abs=0.01),
    }
    assert "drafted" not in [each["reason"] for each in second]


def test_a_category_at_chance_is_a_finding_and_drafted_reasons_are_not_peoples():
    good = [vote(f"{n}!", "y", category="billing", dimensions=["loud"]) for n in range(60)]
    bad = [vote("x", f"{n}!", category="safety", dimensions=["tone"]) for n in range(20)]
    found = whyrl.check(reward=loud, data=[v | {"reason_by": "m"} for v in good + bad], edited=0)
    assert "On safety, it is no better than chance: 0.00." in found["findings"]
    assert found["reason_auc"] is None


def test_a_reward_keeps_its_dimensions_and_names_them_when_they_change(model, tmp_path):
    votes = [row | {"dimensions": []} for row in tiny.reasoned_votes(200)]
    tone = "[[dimension]]\nname = 'tone'\nwords = ['good']\n"
    weather = "[[dimension]]\nname = 'weather'\nwords = ['sun']"
    (file := tmp_path / "d.toml").write_text(tone + weather)
    given = {"model": model, "data": votes, "dimensions": file, "out": tmp_path / "reward"}
    whyrl.reward(**given, ensemble=0)
    file.write_text(weather)
    assert whyrl.check(reward=tmp_path / "reward", data=votes)["reason_auc"] > 0.6
    with pytest.raises(InputError, match=r"reward: the contents of --dimensions changed\."):
        whyrl.reward(**given, ensemble=0)
