"""Code that runs inside a worker, beside the answer. It reports what happened, never a verdict."""
