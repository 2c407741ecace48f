"""Undo, filter, compact, prune and recover."""
