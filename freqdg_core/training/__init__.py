"""Run settings, the one training loop, the run store and the launching of runs."""
