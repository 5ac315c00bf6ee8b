"""The witness check's rules, a file each."""
