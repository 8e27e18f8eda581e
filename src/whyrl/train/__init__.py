"""The commands that train: sft, reward, dpo, and the one loop behind ppo and grpo."""
