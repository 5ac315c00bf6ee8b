"""The settings check's rules, a file each."""
