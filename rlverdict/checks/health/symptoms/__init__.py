"""The signs by which a run is seen to die. Each file finds some."""
