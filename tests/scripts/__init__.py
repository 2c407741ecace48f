"""The scripts that check the sources."""
