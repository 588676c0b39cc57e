"""Where models run: a folder for each engine, and a registry of them."""
