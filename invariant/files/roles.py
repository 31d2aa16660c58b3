"""Which columns or variables are the states, the inputs and so on, where the user does not say."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from invariant.files.contents import RUN, TIME, Contents, Key, plain

_SUCCESSORS = ("{} next", "{}next", "next {}", "{}+", "{}⁺", "{} plus", "{}plus")


@dataclass(frozen=True)
class Roles:
    """The keys of each role. None leaves the choice to the file's names."""

    states: Sequence[Key] | None
    inputs: Sequence[Key] | None
    next_states: Sequence[Key] | None
    time: Sequence[Key] | None
    run: Sequence[Key] | None

    def all_keys(self) -> list[Key]:
        return [key for keys in vars(self).values() for key in keys or ()]


def complete_roles(given: Roles, contents: Contents, dim: int | None) -> Roles:
    """Fill the open roles from names that leave no doubt."""
    found = [contents.find(key) for key in given.all_keys()]
    if twice := [contents.names[k] for k, part in found if found.count((k, part)) > 1]:
        raise ValueError(f"{twice[0]} is named twice. Give each column one role.")
    taken = {index for index, _ in found}
    free = [name for k, name in enumerate(contents.names) if name and k not in taken]

    def successor(key: Key) -> str | None:
        index, part = contents.find(key)
        spellings = {form.format(plain(contents.names[index])) for form in _SUCCESSORS}
        name = next((name for name in free if plain(name) in spellings), None)
        return name if name is None or part is None else f"{name}[{part}]"

    roles = given
    if roles.next_states is None:
        states = roles.states or [name for name in free if successor(name)]
        successors = [name for key in states if (name := successor(key))]
        if 0 < len(successors) < len(states):
            raise ValueError(
                f"{successors[0]} suggests ready pairs, but not every state has such a column. "
                "Name the successors (--next-states), or give '' for none."
            )
        if successors:
            roles = replace(roles, states=states, next_states=successors)
            if given.states is None and given.inputs is None:
                inputs = [name for name in free if re.fullmatch(r"(?i)u_?\d*", name)]
                roles = replace(roles, inputs=[name for name in inputs if name not in states])
    if roles.next_states and (roles.time or roles.run):
        raise ValueError("It holds ready pairs, which need no time or run. Leave those out.")
    clocks, runs = ([name for name in free if kind.fullmatch(name)] for kind in (TIME, RUN))
    if not roles.next_states:
        roles = replace(
            roles, time=_only(roles.time, clocks, "time"), run=_only(roles.run, runs, "run")
        )
    if roles.states:
        return roles
    rest = [name for name in free if name not in clocks + runs]
    expected = (dim or len(rest)) if contents.is_table else 1
    if not rest or len(rest) != expected:
        raise ValueError(
            f"It holds {contents.listing() or 'no arrays of numbers'}, and does not say which are "
            f"the {f'{dim} ' if dim else ''}states. Name them with states= (--states)."
        )
    return replace(roles, states=rest)


def _only(given: Sequence[Key] | None, found: list[str], role: str) -> Sequence[Key]:
    if given is None and len(found) > 1:
        raise ValueError(f"Both {found[0]} and {found[1]} may be the {role}. Say which (--{role}).")
    return found if given is None else given
