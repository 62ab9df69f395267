"""What an engineer hands in: the report, drawings, tables, labels, and the comparison of two surveys."""
