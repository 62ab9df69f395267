"""Compares two surveys of one element."""
