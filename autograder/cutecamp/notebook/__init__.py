"""Everything that knows about notebooks: their cells, the magics, the result card and nbgrader."""
