"""Files of metrics: a value for each name and step."""
