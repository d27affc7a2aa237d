"""Day 4: epilogue visitor trees."""
