"""The loop that turns a source into a survey, and what watches over it."""
