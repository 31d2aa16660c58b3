"""A formula, and a safety filter on it, as a C99 file and its header."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template

from invariant.arrays import Array
from invariant.export.c_functions import CFunctions, number
from invariant.export.tracing import Program, Recurrence
from invariant.storage import PathLike
from invariant.writing import atomic, require_writable

_HALVINGS = 6  # of the way from the wish to the backup input: the input is within 1/64 of it
_ROUNDS = 3  # of such searches, each for the successor that the last one's input failed for


@dataclass(frozen=True)
class CSet:
    """The states with `margin` at most 0, and v at most 0 at z = `to_unit`(x).

    Attributes:
        parts: Functions of z. v is the largest of them if `worst_case`, and else the least.
    """

    to_unit: Program
    margin: Program
    parts: Sequence[Recurrence]
    worst_case: bool
    names: Sequence[str]


@dataclass(frozen=True)
class CFilter:
    """The pieces of a safety filter. z, u and w are in unit coordinates.

    Attributes:
        backup: From z, the backup policy's input.
        allowed: From (z, u), an input near u that may be applied.
        pushes: From z, the disturbances to withstand, one after another. None if there are none.
        move: From (z, u, w), the next state and then a number that is positive if a limit breaks.
        offsets: Rows that are added to the next state, for the model's error.
        options: The inputs, if they are a list.
    """

    to_unit: Program
    from_unit: Program
    backup: Program
    allowed: Program
    pushes: Program | None
    move: Program
    offsets: Array
    options: Array | None
    rate: float
    band: float


def write_c(path: PathLike, found: CSet, guard: CFilter | None = None) -> None:
    """Write `path`, and the header beside it."""
    if (path := Path(path)).suffix != ".c":
        raise ValueError(f"The name of a C file must end in .c, and {path.name} does not.")
    name, functions = _identifier(path.stem), CFunctions()
    words: dict[str, object] = {"name": name, "NAME": name.upper(), "states": found.margin.width}
    code = _set_code(found, functions, words)
    if guard:
        code += _filter_code(guard, functions, words)
    words["stack"] = -(-8 * functions.stack // 1024) + 1
    declarations = _DECLARATIONS + _FILTER_DECLARATIONS * bool(guard)
    header = Template(_HEADER).substitute(words, all=Template(declarations).substitute(words))
    # The source repeats the header, as not every file name can stand in an #include.
    source = f"{header}\n{_INCLUDES}\n{functions.source(code)}"
    require_writable(path)
    for target, text in ((path.with_suffix(".h"), header), (path, source)):
        with atomic(target) as file:
            file.write(text.encode("ascii"))


def _identifier(stem: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", stem).strip("_")
    return name if name[:1].isalpha() else f"set_{name}".rstrip("_")


def _literal(text: str) -> str:
    """A string of the same UTF-8 bytes. No quote, trigraph or line break in it acts as code."""
    letters = (chr(byte) for byte in str(text).encode(errors="replace"))
    return (
        '"'
        + "".join(c if re.match(r"[\w .()-]", c, re.A) else f"\\{ord(c):03o}" for c in letters)
        + '"'
    )


def _set_code(found: CSet, functions: CFunctions, words: dict[str, object]) -> str:
    functions.add("to_unit", found.to_unit)
    functions.add("margin", found.margin)
    code, combined = "", []
    for k, part in enumerate(found.parts):
        functions.add(f"start{k}", part.start)
        functions.add(f"finish{k}", part.finish)
        steps = "    (void) low;\n    (void) high;\n"
        if part.count:
            assert part.bounds is not None
            functions.add(f"step{k}", part.step)
            functions.add(f"bounds{k}", part.bounds)
            steps = Template(_STEPS).substitute(k=k, count=part.count)
        code += Template(_PART).substitute(k=k, size=len(part.start.result), steps=steps)
        test, keep = ("v <= high", "larger") if found.worst_case else ("v > low", "smaller")
        combined.append(f"    if ({test}) v = {keep}(v, part{k}(z, low, high));\n")
    names = found.names or [f"x{k + 1}" for k in range(found.margin.width)]
    own = {"others": "".join(combined[1:]), "names": ", ".join(map(_literal, names))}
    return code + Template(_SET).substitute(words, **own)


def _filter_code(guard: CFilter, functions: CFunctions, words: dict[str, object]) -> str:
    programs = {"input_to_unit": guard.to_unit, "input_from_unit": guard.from_unit}
    programs |= {"backup": guard.backup, "allowed": guard.allowed, "move": guard.move}
    for entry in (programs | ({"pushes": guard.pushes} if guard.pushes else {})).items():
        functions.add(*entry)
    words["inputs"] = guard.to_unit.width
    width = guard.move.width - guard.allowed.width
    count = len(guard.pushes.result) // width if guard.pushes else 1
    search = Template(_BISECTION).substitute(halvings=_HALVINGS, rounds=_ROUNDS)
    if guard.options is not None:
        search = Template(_LIST).substitute(
            options=functions.table(guard.options), count=len(guard.options)
        )
    return Template(_FILTER).substitute(
        words,
        width=width,
        push_count=count,
        find_pushes="    pushes(at.z, at.w);\n" * bool(guard.pushes),
        offset_count=len(guard.offsets),
        offsets=functions.table(guard.offsets),
        search=search,
        keep=number(1 - guard.rate),
        band=number(guard.band),
    )


_HEADER = """\
/* The set {x in X : v(x) <= 0}, written by invariant-sets. It is C99, and needs only libm.
   The functions keep no state and use no heap, and about $stack kB of stack. */
#ifndef ${NAME}_INVARIANT_H
#define ${NAME}_INVARIANT_H
#ifdef __cplusplus
extern "C" {
#endif

$all
#ifdef __cplusplus
}
#endif
#endif
"""

_DECLARATIONS = """\
#define ${NAME}_STATES $states

/* The states' names, in UTF-8 and in the order that x has them. */
extern const char *const ${name}_names[${NAME}_STATES];

/* 1 if x is in the set, and else 0, also if x holds NaN or an infinity. */
int ${name}_contains(const double *x);

/* v(x). It says nothing about states outside X. */
double ${name}_value(const double *x);
"""

_FILTER_DECLARATIONS = """
#define ${NAME}_INPUTS $inputs

enum {
    ${NAME}_PASSED = 0,  /* u is the wanted input */
    ${NAME}_CHANGED = 1, /* u is a safe input in its place */
    ${NAME}_OUTSIDE = 2  /* x is not in the set: u is the backup input, which may not save it */
};

/* The safety filter. It always writes an allowed input to u, which may be `wanted` itself. */
int ${name}_input(const double *x, const double *wanted, double *u);

/* The backup policy's input. If x is not finite, it is the one for the middle of X. */
void ${name}_policy(const double *x, double *u);
"""

_INCLUDES = """\
#include <float.h>
#include <math.h>

#if DBL_MANT_DIG < 53
#error "The set's margins need a double of 64 bits. Turn on the compiler's option for that."
#endif
#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "This file must be able to tell NaN from a safe value. Compile it without -ffast-math."
#endif
"""

_PART = """\
static double part$k(const double *z, double low, double high)
{
    double state[$size], v;
    start$k(z, state);
$steps    finish$k(state, &v);
    return v;
}

"""

_STEPS = """\
    for (long k = 0; k < $count && state[0] != 0; k++) {
        double range[2];
        bounds$k(state, range);
        if (range[0] > high || range[1] <= low) break;
        step$k(state, state);
    }
"""

_SET = """\
/* v in unit coordinates. A value outside the range from low to high is only known to be so. */
static double level(const double *z, double low, double high)
{
    double v = part0(z, low, high);
$others    return v;
}

static int all_finite(const double *values, int count)
{
    for (int i = 0; i < count; i++)
        if (!isfinite(values[i])) return 0;
    return 1;
}

/* Likewise for a state in the user's units, and infinite if it is not in X. */
static double level_in_X(const double *x, double low, double high)
{
    double z[$states], outside;
    if (!all_finite(x, $states)) return HUGE_VAL;
    margin(x, &outside);
    to_unit(x, z);
    return outside <= 0 ? level(z, low, high) : HUGE_VAL;
}

const char *const ${name}_names[${NAME}_STATES] = {$names};

int ${name}_contains(const double *x)
{
    return level_in_X(x, 0, 0) <= 0;
}

double ${name}_value(const double *x)
{
    double z[$states];
    to_unit(x, z);
    return level(z, -HUGE_VAL, HUGE_VAL);
}
"""

_FILTER = """
enum { STATES = $states, INPUTS = $inputs, NONE = -1 };
/* The numbers in a disturbance, and how many disturbances and errors of the model are tried. */
enum { PUSH = $width, PUSHES = $push_count, OFFSETS = $offset_count };

/* A state in unit coordinates, its disturbances, and the most that v may be after one step. */
struct situation { double z[STATES], w[PUSHES * PUSH + 1], limit; };

static void copy(const double *from, double *to, int count)
{
    for (int i = 0; i < count; i++) to[i] = from[i];
}

static void allow(const struct situation *at, double *u)
{
    double in[STATES + INPUTS];
    copy(at->z, in, STATES);
    copy(u, in + STATES, INPUTS);
    allowed(in, u);
}

/* Whether u keeps v within the limit for one successor: one disturbance with one error. */
static int passes(const struct situation *at, const double *u, int successor)
{
    double in[STATES + INPUTS + PUSH], next[STATES + 1];
    copy(at->z, in, STATES);
    copy(u, in + STATES, INPUTS);
    copy(at->w + successor / OFFSETS * PUSH, in + STATES + INPUTS, PUSH);
    move(in, next);
    for (int i = 0; i < STATES; i++) next[i] += $offsets[successor % OFFSETS * STATES + i];
    return next[STATES] <= 0 && level(next, at->limit, at->limit) <= at->limit;
}

/* A successor that u fails for, or NONE. The one numbered `passed` is known to pass. */
static int failure(const struct situation *at, const double *u, int passed)
{
    for (int successor = 0; successor < PUSHES * OFFSETS; successor++)
        if (successor != passed && !passes(at, u, successor)) return successor;
    return NONE;
}

$search
void ${name}_policy(const double *x, double *u)
{
    double z[STATES] = {0}, own[INPUTS];
    to_unit(x, z);
    backup(z, own);
    if (!all_finite(x, STATES) || !all_finite(own, INPUTS)) {
        for (int i = 0; i < STATES; i++) z[i] = 0;
        backup(z, own);
    }
    input_from_unit(own, u);
}

int ${name}_input(const double *x, const double *wanted, double *u)
{
    const double v = level_in_X(x, -$band, 0);
    double asked[INPUTS], wish[INPUTS], safe[INPUTS];
    struct situation at = {{0}, {0}, 0};
    int failing, granted = 1;

    input_to_unit(wanted, asked);
    if (!(v <= 0) || !all_finite(asked, INPUTS)) {
        ${name}_policy(x, u);
        return v <= 0 ? ${NAME}_CHANGED : ${NAME}_OUTSIDE;
    }
    to_unit(x, at.z);
$find_pushes    at.limit = $keep * larger(v, -$band);
    copy(asked, wish, INPUTS);
    allow(&at, wish);
    copy(wish, safe, INPUTS);
    if ((failing = failure(&at, wish, NONE)) != NONE) {
        backup(at.z, safe);
        search(&at, wish, safe, failing);
    }
    for (int i = 0; i < INPUTS; i++) granted &= fabs(safe[i] - asked[i]) <= 1e-12;
    if (granted) copy(wanted, u, INPUTS);
    else input_from_unit(safe, u);
    return granted ? ${NAME}_PASSED : ${NAME}_CHANGED;
}
"""

_BISECTION = """\
/* Replace the backup input by one on the way to the wish, if that passes for every successor. */
static void search(const struct situation *at, const double *wish, double *safe, int failing)
{
    double unsafe[INPUTS], best[INPUTS], middle[INPUTS];
    copy(wish, unsafe, INPUTS);
    for (int attempt = 0; attempt < $rounds; attempt++) {
        int found = 0;
        copy(safe, best, INPUTS);
        for (int halving = 0; halving < $halvings; halving++) {
            for (int i = 0; i < INPUTS; i++) middle[i] = (unsafe[i] + best[i]) / 2;
            allow(at, middle);
            const int passed = passes(at, middle, failing);
            copy(middle, passed ? best : unsafe, INPUTS);
            found |= passed;
        }
        if (!found) return;
        if ((failing = failure(at, best, failing)) == NONE) {
            copy(best, safe, INPUTS);
            return;
        }
        copy(best, unsafe, INPUTS);
    }
}
"""

_LIST = """\
static double distance(const double *a, const double *b)
{
    double sum = 0;
    for (int i = 0; i < INPUTS; i++) sum += (a[i] - b[i]) * (a[i] - b[i]);
    return sum;
}

/* Replace the backup input by the nearest to the wish that passes for every successor. */
static void search(const struct situation *at, const double *wish, double *safe, int failing)
{
    double option[INPUTS];
    for (int k = 0; k < $count; k++) {
        copy($options + k * INPUTS, option, INPUTS);
        allow(at, option);
        const double away = distance(option, wish);
        if (away > 0 && away < distance(safe, wish) && passes(at, option, failing)
            && failure(at, option, failing) == NONE)
            copy(option, safe, INPUTS);
    }
}
"""
