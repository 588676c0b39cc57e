"""Making the calls that the store lacks. This is the only writer of results."""
