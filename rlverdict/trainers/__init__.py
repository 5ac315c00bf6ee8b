"""What trainers mean by the names of their metrics. Each TOML file here describes one trainer."""
