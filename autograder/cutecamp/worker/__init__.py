"""Running an answer in a process of its own.

`forks` and `session` are the grader's side. `server`, `job` and `tasks` are the worker's. They
speak `wire`.
"""
