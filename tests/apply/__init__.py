"""Apply, into real targets."""
