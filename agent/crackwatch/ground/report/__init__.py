"""What an engineer hands in: the report, drawings, tables and labels."""
