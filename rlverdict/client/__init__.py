"""Talking to a Prefect server without importing Prefect."""
