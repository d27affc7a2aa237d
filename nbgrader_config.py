"""nbgrader reads this file from the folder that it is run in."""

from cutecamp.notebook.nbgrader_glue import configure

configure(get_config())  # noqa: F821 (nbgrader provides it)
