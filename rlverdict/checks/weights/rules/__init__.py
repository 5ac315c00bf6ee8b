"""The weights check's rules, a file each."""
