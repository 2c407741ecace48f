"""Clone, compare and cutover."""
