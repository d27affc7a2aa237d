"""What a call of the DSL's tells the rehearsal, as a stub file tells a type checker.

The DSL itself is never changed. A call with no entry here is put to the DSL if all its arguments
are constants, and otherwise ends the rehearsal as not followed.
"""
