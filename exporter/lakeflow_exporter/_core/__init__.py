"""From batches to snapshots: the writer, its catalog, its store and its state file."""
