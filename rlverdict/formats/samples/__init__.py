"""Files with a record for each sample."""
