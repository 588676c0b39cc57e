"""What all engines behind HTTP share."""
