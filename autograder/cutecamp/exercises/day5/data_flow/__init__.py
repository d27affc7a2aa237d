"""Lab 5.2: data flow and WGMMA."""
