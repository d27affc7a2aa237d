"""Running answers: here or on a cluster, each hand-in in a sandbox of its own."""
