"""The spreadsheet's job from Python, with a reward function too: `own_reward.py MODEL [STEPS]`."""

import sys

import simulate

import whyrl


def asks_for_order(completions: list[str]) -> list[float]:
    return [float("订单" in text) for text in completions]


def main(model: str, steps: str = "20") -> None:
    simulate.write_files()
    whyrl.data.split("投票.xlsx", test=0.4, out="votes")
    train = "votes/train.jsonl"
    whyrl.dimensions(data=train, count=2, out="dimensions.toml")
    whyrl.reward(model=model, data=train, dimensions="dimensions.toml", out="reward")
    rewards = {"reward": ["reward", asks_for_order], "reward_weight": [1, 0.5]}
    whyrl.ppo(model=model, data=train, **rewards, steps=int(steps), max_new_tokens=32, out="policy")

    sides = {"before": model, "after": "policy", "data": "votes/test.jsonl", "max_new_tokens": 32}
    sides["reward"] = rewards["reward"]
    sheet = whyrl.audit(**sides, out="audit")["sheet"]
    simulate.fill_in(sheet)  # People would fill it in.
    result = whyrl.audit(**sides, votes=sheet, out="audit")
    print(result["verdict"], *result["reasons"], sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
