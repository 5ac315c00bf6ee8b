"""An experiment's trials over time, from their stored verdicts alone."""
