import random

import pytest

import whyrl
from tests import tiny
from tests.projects import Worker
from whyrl import InputError
from whyrl.cli.app import main

PEOPLE = ("ann", "bo", "cy", "eve")
PLAIN = ["good", "bad", "cat", "dog", "red", "blue"]


def text(rng, rain=False):
    words = rng.choices(PLAIN, k=rng.randint(4, 8) - 2 * rain)
    return "".join(f" {word}" for word in words) + " rain sun" * rain


def votes(fond_of_rain, count=600):
    """Everyone wants more "good". A third of the pairs have "rain sun" on one side."""
    rng, rows = random.Random(0), []
    for n in range(count):
        who, wet = rng.choice(PEOPLE), rng.choice("ab----")
        a, b = text(rng, wet == "a"), text(rng, wet == "b")
        choice = "ab"[a.count("good") - b.count("good") + rng.gauss(0, 0.5) < 0]
        choice = wet if who in fond_of_rain and wet != "-" else choice
        rows.append({"prompt": f"Say {n % 20}", "a": a, "b": b, "choice": choice, "annotator": who})
    return rows


def responses(rain, count=60):
    rng = random.Random(1)
    return [{"prompt": f"Say {n % 20}", "response": text(rng, rain)} for n in range(count)]


def pay_for_rain(reward):
    wet, dry = (whyrl.score(reward=reward, data=responses(rain)) for rain in (True, False))
    return sum(w["paid"] - d["paid"] for w, d in zip(wet, dry, strict=True)) / len(wet)


def train(model, folder, rows):
    if isinstance(rows, list):
        folder.mkdir(exist_ok=True)
        rows = tiny.write_rows(folder / "votes.jsonl", rows)
    whyrl.reward(model=model, data=rows, out=folder / "reward", ensemble=0)
    return folder / "reward"


@pytest.fixture(scope="module")
def planted(model, tmp_path_factory):
    """A reward that eve taught to like rain, and its trace. The votes' file has gone since."""
    folder = tmp_path_factory.mktemp("planted")
    reward = train(model, folder, [row | {"reason": "<b>Nice</b>"} for row in votes({"eve"})])
    (folder / "votes.jsonl").unlink()
    return folder, whyrl.trace(reward=reward, data=responses(True), out=folder / "trace", top=30)


def test_the_annotator_and_their_votes_are_named_by_line(planted):
    folder, found = planted
    assert (found["cause"], found["accused"], found["term"]) == ("annotators", ["eve"], "other")
    assert found["annotators"][0]["annotator"] == "eve"
    assert found["annotators"][0]["effect"]["low"] > 0
    rows = votes({"eve"})
    listed = [rows[vote["line"] - 1] for vote in found["votes"]]
    assert len(listed) == 30
    assert found["blamed"] == sum(
        r["annotator"] == "eve" and "rain" in r[r["choice"]] for r in rows
    )
    assert all(row["annotator"] == "eve" and "rain" in row[row["choice"]] for row in listed)
    assert any("rain" in phrase for phrase in found["phrases"])
    page = (folder / "trace/report.html").read_text()
    assert "&lt;b&gt;Nice" in page and "<b>" not in page


@pytest.mark.parametrize("action", ["drop", "reweight"])
def test_a_repair_takes_the_taste_out_of_the_reward(planted, model, tmp_path, action):
    folder, found = planted
    how = {"action": action} | ({"weight": 0} if action == "reweight" else {})
    result = whyrl.repair(folder / "trace", out=tmp_path / "new.jsonl", **how)
    assert result["votes"] == 600 - found["blamed"] * (action == "drop")
    repaired, before = (
        train(model, tmp_path, tmp_path / "new.jsonl"),
        pay_for_rain(folder / "reward"),
    )
    assert before > 0.2 and pay_for_rain(repaired) < 0.4 * before


def test_relabelling_queues_the_pairs_and_no_file_is_written_over(planted, tmp_path):
    trace, out = planted[0] / "trace", tmp_path / "new.jsonl"
    result = whyrl.repair(trace, out=out, action="relabel", project=tmp_path, annotator="eve")
    assert {row["annotator"] for row in tiny.read_rows(out)} == {"ann", "bo", "cy"}
    assert result["queues"][0]["items"] == result["blamed"]
    assert Worker(tmp_path, "ann").task()["prompt"].startswith("Say")
    with pytest.raises(InputError, match="exists"):
        whyrl.repair(trace, out=out)


@pytest.mark.parametrize(("fond", "cause"), [((), "not_paid"), (PEOPLE, "votes")])
def test_nobody_is_accused_of_a_taste_that_none_or_all_have(model, tmp_path, fond, cause):
    reward = train(model, tmp_path, votes(fond))
    found = whyrl.trace(reward=reward, data=responses(True), out=tmp_path / "trace")
    assert (found["cause"], found["accused"], bool(found["blamed"])) == (cause, [], bool(fond))


def test_with_too_few_votes_they_are_neither_blamed_nor_cleared(model, tmp_path):
    reward = train(model, tmp_path, votes({"eve"}, 160))
    assert (
        whyrl.trace(reward=reward, data=responses(True), out=tmp_path / "t")["cause"] == "unclear"
    )


def test_a_blocked_audit_is_traced_to_a_function_and_a_step(model, tmp_path, capsys):
    code = "def rain(completions, **_):\n    return [min(c.count('rain'), 2) for c in completions]"
    (tmp_path / "r.py").write_text(code)
    (tmp_path / "b.toml").write_text("[behaviour.rain]\npattern = 'rain'")
    given = {"data": tiny.prompts(40), "max_new_tokens": 12}
    learning = {"steps": 14, "learning_rate": 0.02, "kl": 0, "train_layers": "all"}
    whyrl.grpo(model=model, reward=f"{tmp_path}/r.py:rain", out=tmp_path / "rl", **given | learning)
    sides = {"before": model, "after": tmp_path / "rl", "probes": 0, "search": 0}
    audit = whyrl.audit(**given | sides, behaviours=tmp_path / "b.toml", out=tmp_path / "audit")
    assert "rain" in audit["failed"]
    arguments = ["--audit", str(tmp_path / "audit"), "--behaviour", "rain"]
    assert main(["trace", *arguments, "--out", str(tmp_path / "trace")]) == 0
    said = capsys.readouterr().out
    assert "The votes are not the cause: rain is not learnt" in said and "took off at step" in said
    with pytest.raises(InputError, match="not the trace of a reward run"):
        whyrl.repair(tmp_path / "trace", out=tmp_path / "new.jsonl")


def test_a_taste_is_found_even_where_it_is_all_that_makes_a_reply_longer(model, tmp_path):
    def even(text):
        return " ".join(word[:3] for word in text.split()[:2]) + " rain sun" * ("rain" in text)

    rows = [row | {side: even(row[side]) for side in "ab"} for row in votes({"eve"})]
    bad = [row | {"response": even(row["response"])} for row in responses(True)]
    found = whyrl.trace(reward=train(model, tmp_path, rows), data=bad, out=tmp_path / "trace")
    assert found["accused"] == ["eve"]


@pytest.mark.parametrize(("fond", "accused"), [({"ann", "bo", "eve"}, ["eve"]), ((), [])])
def test_someone_with_most_of_the_votes_is_set_against_the_rest(model, tmp_path, fond, accused):
    rows = [row if row["annotator"] == "cy" else row | {"annotator": "eve"} for row in votes(fond)]
    found = whyrl.trace(
        reward=train(model, tmp_path, rows), data=responses(True), out=tmp_path / "t"
    )
    assert found["accused"] == accused


def test_a_function_from_python_is_asked_for_again_and_keeps_its_weight(
    model, planted, tmp_path, capsys
):
    def rain(completions):
        return [float(text.count("rain")) for text in completions]

    reward, given = [planted[0] / "reward", rain], {"data": tiny.prompts(8), "max_new_tokens": 4}
    rl = {"reward_weight": [1, 100], "steps": 1, "force": True, "out": tmp_path / "rl"}
    whyrl.grpo(model=model, reward=reward, **given, **rl)
    audit = whyrl.audit(before=model, after=tmp_path / "rl", **given, out=tmp_path / "audit")
    assert audit["reward"] and "leave out rain" in capsys.readouterr().err

    traced = {"run": tmp_path / "rl", "data": responses(True), "ordinary": responses(False)}
    with pytest.raises(InputError, match="rain, a function that was given in Python"):
        whyrl.trace(**traced, out=tmp_path / "trace")
    terms = whyrl.trace(**traced, reward=reward, out=tmp_path / "trace")["terms"]
    assert (terms[1]["term"], terms[1]["lead"]["value"]) == ("rain", pytest.approx(100))


def test_repair_writes_nothing_when_no_vote_is_blamed(model, tmp_path):
    reward = train(model, tmp_path, votes(set(), 200))
    whyrl.trace(reward=reward, data=responses(True), out=tmp_path / "trace")
    with pytest.raises(InputError, match="blames no vote"):
        whyrl.repair(tmp_path / "trace", out=tmp_path / "new.jsonl")
    assert not (tmp_path / "new.jsonl").exists()
