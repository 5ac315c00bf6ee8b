"""Judging a trial while its job still writes."""
