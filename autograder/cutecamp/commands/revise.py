"""`cutecamp revise`: an author says whether a change to a check bears on stored verdicts."""

from fnmatch import fnmatchcase

from cutecamp.core import catalog, content, revisions
from cutecamp.core.revisions import Entry
from cutecamp.errors import InputError

ADVICE = (
    "Until you say otherwise, their stored verdicts are pending. If some answer would now get "
    'another verdict, run `cutecamp revise ID/KIND --because "What is checked now."`. If none '
    "would, run `cutecamp revise --same`."
)


def undecided() -> dict[str, str]:
    """The digest of each of the course's checks whose code is not as the ledger has it."""
    codes, ledger = _codes(), revisions.ledger()
    return {k: code for k, code in codes.items() if k not in ledger or ledger[k].code != code}


def run(patterns: list[str], because: str | None, same: bool) -> int:
    """Returns the exit code: 1 while any change is undecided."""
    if because is not None or same:
        _decide(patterns, because, same)
    if waiting := undecided():
        print("\n".join(["These checks have changed:", *(f"  {x}" for x in waiting), ADVICE]))
    else:
        print("The ledger of checks is current.")
    return int(bool(waiting))


def _decide(patterns: list[str], because: str | None, same: bool) -> None:
    if not content.IN_CHECKOUT:
        raise InputError("`revise` needs a checkout of the course to write in.")
    if (same and because is not None) or not (same or (because and patterns)):
        raise InputError("Give either --same, or the checks and a reason with --because.")
    codes = _codes()
    entries = {name: entry for name, entry in revisions.ledger().items() if name in codes}
    for pattern in patterns or ["*"]:
        chosen = [x for x in codes if fnmatchcase(x, pattern) or fnmatchcase(x, f"{pattern}/*")]
        if not chosen:
            raise InputError(f"There is no check `{pattern}`. Write ID, or ID/KIND.")
        for name in chosen:
            if same and (old := entries.get(name)):
                entries[name] = Entry(old.key, codes[name], old.why)
            else:
                entries[name] = Entry(codes[name], codes[name], because or "")
    revisions.write(entries)


def _codes() -> dict[str, str]:
    return {
        revisions.name(exercise, check): revisions.code(exercise, check)
        for exercise in catalog.built_in()
        for check in exercise.checks
    }
