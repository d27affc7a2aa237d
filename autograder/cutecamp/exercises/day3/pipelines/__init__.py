"""Lab 3.3: epilogue pipelines."""
