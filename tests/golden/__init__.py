"""Files of each released format."""
