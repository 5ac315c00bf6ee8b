"""The checkpoints check's rules, a file each."""
