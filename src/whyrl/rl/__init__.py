"""The formulas of RL, as pure functions of tensors."""
