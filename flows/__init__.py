"""Prefect flows: `rlverdict.flows.check:check_trial` and `rlverdict.flows.sweep:sweep_store`. Wiring only."""
