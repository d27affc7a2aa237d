"""Reading what learners handed in, however they named, filed and stamped it."""
