"""The run folder: manifest, metrics, samples, checkpoints and model."""
