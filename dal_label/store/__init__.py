"""What the --out folder holds: the answers, the settings, a copy of the texts, and the sheets."""
