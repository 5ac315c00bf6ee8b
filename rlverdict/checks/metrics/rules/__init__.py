"""The metrics check's rules, a file each."""
