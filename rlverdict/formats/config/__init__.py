"""What a trainer's settings say of the run."""
