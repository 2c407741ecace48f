"""The reader and the selector."""
