"""The samples check's rules, a file each."""
