"""The health check's rules, a file each."""
