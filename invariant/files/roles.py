"""Which columns or variables are the states, the inputs and so on, where the user does not say."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from invariant.files.contents import CLOCK, INDEX, RUN, TIME, Contents, is_named, listing
from invariant.names import Key, plain, split_field, successor_names

_TICKING = 0.4  # a clock moves in more of the rows than this, even if each is written twice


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
    taken = {k for k, kind in enumerate(contents.kinds) if kind == "scalar"} | set(dict(found))
    free = [name for k, name in enumerate(contents.names) if name and k not in taken]
    spelled = {plain(name): name for name in free}

    def successor(key: Key) -> str | None:
        index, part = contents.find(key)
        names = sorted(successor_names(contents.names[index]) & spelled.keys())
        return spelled[names[0]] + ("" if part is None else f"[{part}]") if names else None

    roles = given
    if roles.next_states is None:
        states = roles.states or [name for name in free if successor_names(name) & spelled.keys()]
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
    if not roles.states:
        rest = [name for name in free if not is_named(name, TIME, CLOCK, RUN, INDEX)]
        rest = [name for name in rest if contents.kind_of(name) in ("vector", "matrix")]
        forms = [(split_field(name)[0], contents.kind_of(name)) for name in rest]
        is_flat = len(set(forms)) == 1 and forms[0][0] and forms[0][1] == "vector"  # one struct's
        if not rest or len(rest) != ((dim or len(rest)) if contents.is_table or is_flat else 1):
            raise ValueError(
                f"It holds {listing(contents.names) or 'no arrays of numbers'}, and does not say "
                f"which are the {f'{dim} ' if dim else ''}states. Name them (states=, --states)."
            )
        roles = replace(roles, states=rest)
    return roles if roles.next_states else _with_time_and_run(roles, contents, free)


def _with_time_and_run(roles: Roles, contents: Contents, free: list[str]) -> Roles:
    state = contents.names[contents.find(roles.all_keys()[0])[0]]
    near = [name for name in free if state.startswith(split_field(name)[0])]

    def only(role: str, pattern: re.Pattern[str]) -> list[str]:
        """The name that fits, from the states' own struct before any that encloses it."""
        found = [name for name in near if is_named(name, pattern)]
        depth = max((len(split_field(name)[0]) for name in found), default=0)
        if len(found := [name for name in found if len(split_field(name)[0]) == depth]) > 1:
            raise ValueError(f"Both {found[0]} and {found[1]} may be the {role}. Give --{role}.")
        return found

    def ticks(name: str) -> bool:
        codes = contents.pieces(contents.names.index(name), "label")[0]
        return bool(np.count_nonzero(np.diff(codes)) > _TICKING * (len(codes) - 1))

    # Failing a name, dates are the time, and pandas' index is the time or the run.
    dates = [name for name in near if contents.kind_of(name) == "dates"]
    indices = [name for name in near if INDEX.fullmatch(name)]
    clocks = dates + [name for name in indices[::-1] if contents.kind_of(name) != "text"]
    if (time := roles.time) is None:
        time = only("time", TIME) or only("time", CLOCK) or list(filter(ticks, clocks))[:1]
    if (run := roles.run) is None:
        run = only("run", RUN) or [name for name in indices if not ticks(name)][:1]
    if contents.blank_line and not (time or run):
        raise ValueError(
            f"Line {contents.blank_line} is blank or a comment, and may or may not end a run. "
            "Remove such lines, or name a time or run column (--time, --run)."
        )
    return replace(roles, time=time, run=run)
