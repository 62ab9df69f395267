"""Frozen records and their geometry. Nothing here reads or writes."""
