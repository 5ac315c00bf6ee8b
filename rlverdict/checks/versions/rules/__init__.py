"""The versions check's rules, a file each."""
