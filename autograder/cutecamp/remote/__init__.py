"""Using another machine's GPU, over the input and output of one command such as `ssh`.

`route`, `remembered`, `link`, `host` and `install` are the laptop's side. `far_end`, `services` and
`bootstrap` run on the host. They speak `messages`, and `package` says which code both must have.
"""
