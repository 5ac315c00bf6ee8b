"""The miles event log."""
