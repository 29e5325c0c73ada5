"""The SQL warehouse: two transports behind one interface, and the feeds that read tables."""
