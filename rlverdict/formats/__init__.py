"""One reader a format: bytes in, typed evidence out. A reader passes no judgement."""
