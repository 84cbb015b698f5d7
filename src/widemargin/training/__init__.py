"""From data and settings to a Model. Read train.py first."""
