"""Prefect tasks: each is a few lines round a library function. Cache keys and retries live here."""
