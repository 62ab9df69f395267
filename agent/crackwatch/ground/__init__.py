"""What is done with a survey on the ground: station, report and comparison."""
