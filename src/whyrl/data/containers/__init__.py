"""Files and hub datasets, as numbered records."""
