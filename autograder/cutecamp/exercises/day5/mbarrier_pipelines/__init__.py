"""Lab 5.3: mbarrier pipelines."""
