"""What a rule and a check are, and the catalogue of those that are installed."""
