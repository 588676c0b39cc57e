"""One run's evidence as a folder: writing it, and checking it from that folder alone."""
