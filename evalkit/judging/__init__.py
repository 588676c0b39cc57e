"""What judges are asked and how their answers are read. Nothing here knows an arm's name."""
