"""Every command's settings, with their defaults and help. Flags, TOML and Python share them."""
