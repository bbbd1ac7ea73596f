"""What the meta device, `jax.eval_shape`, jaxtyping and a dry run find in the same faulty code.

    python benchmarks/shape_checkers.py

Each case is written once, for either library. The peers run at one set of sizes, so each is given
two: sizes that all differ, and round ones that coincide, as those of a quick test often do.
jaxtyping checks the arguments and the result of a real call. Only a dry run is given `independent`.
"""

import time
import warnings

import jax
import jax.numpy as jnp
import torch
from jaxtyping import Float, jaxtyped

import algrad as ag

DISTINCT, ROUND = {"batch": 3, "seq": 10, "d": 12}, {"batch": 8, "seq": 8, "d": 8}
CASES = []


def case(kind, out, *specs):
    return lambda f: CASES.append((f, kind, specs, out))


def softmax(xp, x, axis):
    return xp.exp(x) / xp.exp(x).sum(axis, keepdims=True)


@case("fails always", "batch 5", "batch 6")
def wrong_width(xp, bug, x):
    return x @ xp.ones((7 if bug else 6, 5))


@case("fails unless sizes coincide", "batch seq seq", "batch seq d", "batch seq")
def mask_without_its_axis(xp, bug, x, mask):
    return x @ x.mT + (mask if bug else mask[:, None])


@case("fails unless sizes coincide", "batch d", "batch d", "d")
def bias_as_a_column(xp, bug, x, bias):
    return x + (bias[:, None] if bug else bias)


@case("fails at other sizes", "batch seq 4", "batch seq 4")
def table_too_short(xp, bug, x):
    return x + xp.ones((16 if bug else x.shape[1], 4))[: x.shape[1]]


@case("fails at other sizes", "batch seq", "batch seq")
def skip_connection(xp, bug, x):
    halved = x[:, ::2]
    doubled = xp.stack([halved, halved], 2).reshape(x.shape[0], -1)
    return x + (doubled if bug else doubled[:, : x.shape[1]])


@case("wrong result shape", "batch d", "batch seq d")
def pooled_over_features(xp, bug, x):
    return x.mean(2 if bug else 1)


@case("silent", "", "batch 1", "batch")
def column_minus_vector(xp, bug, predicted, y):
    return (((predicted if bug else predicted[:, 0]) - y) ** 2).mean()


@case("silent", "batch 4 seq 8", "batch seq 32")
def heads_by_reshape(xp, bug, x):
    batch, seq, _ = x.shape
    return x.reshape(batch, 4, seq, 8) if bug else x.reshape(batch, seq, 4, 8).swapaxes(1, 2)


@case("silent", "seq seq", "seq d")
def rows_by_column_sums(xp, bug, x):
    e = xp.exp(x @ x.T)
    return e / e.sum(1, keepdims=not bug)


@case("examples mix", "batch d", "batch d")
def softmax_over_the_batch(xp, bug, x):
    return softmax(xp, x, 0 if bug else 1)


@case("examples mix", "batch d", "batch d")
def centred_on_everything(xp, bug, x):
    return x - (x.mean() if bug else x.mean(1, keepdims=True))


@case("fails always, after vmap", "batch 5", "batch 6")
def after_vmap(xp, bug, x):
    vmap = torch.vmap if xp is torch else jax.vmap
    return vmap(xp.sin)(x) @ xp.ones((7 if bug else 6, 5))


def shapes(specs, sizes):
    return [tuple(sizes.get(n) or int(n) for n in spec.split()) for spec in specs]


def raises(run):
    try:
        run()
    except Exception:
        return True
    return False


def meta_device(f, specs, out, sizes):
    with torch.device("meta"):
        return raises(lambda: f(torch, *map(torch.empty, shapes(specs, sizes))))


def eval_shape(f, specs, out, sizes):
    given = [jax.ShapeDtypeStruct(shape, "float32") for shape in shapes(specs, sizes)]
    return raises(lambda: jax.eval_shape(lambda *xs: f(jnp, *xs), *given))


def jaxtyping(f, specs, out, sizes):
    def call():
        xs = list(map(torch.ones, shapes(specs, sizes)))
        with jaxtyped("context"):
            for x, spec in zip([*xs, f(torch, *xs)], [*specs, out]):
                assert isinstance(x, Float[torch.Tensor, spec])

    return raises(call)


def dry_run(f, specs, out, xp):
    library, batch = "torch" if xp is torch else "jax", "batch" if "batch" in specs[0] else None
    report = ag.check(lambda *xs: f(xp, *xs), *specs, out=out, library=library, independent=batch)
    return any(finding.severity != "note" for finding in report.findings)


def main():
    warnings.simplefilter("ignore")
    symbolic = dict(zip(DISTINCT, jax.export.symbolic_shape(", ".join(DISTINCT))))
    tools = {
        "meta": (meta_device, DISTINCT),
        "meta, round": (meta_device, ROUND),
        "eval_shape": (eval_shape, DISTINCT),
        "eval_shape, round": (eval_shape, ROUND),
        "eval_shape, symbolic": (eval_shape, symbolic),
        "jaxtyping": (jaxtyping, DISTINCT),
        "jaxtyping, round": (jaxtyping, ROUND),
        "algrad, torch": (dry_run, torch),
        "algrad, jax": (dry_run, jnp),
    }
    for title, (tool, setting) in tools.items():
        found, alarms, seconds = {}, 0, []
        for f, kind, specs, out in CASES:
            for bug in (True, False):
                start = time.perf_counter()
                reports = tool(lambda xp, *xs, f=f, bug=bug: f(xp, bug, *xs), specs, out, setting)
                seconds.append(time.perf_counter() - start)
                found[kind] = found.get(kind, 0) + (reports and bug)
                alarms += reports and not bug
        median = 1000 * sorted(seconds)[len(seconds) // 2]
        print(f"{title}: {sum(found.values())} of {len(CASES)}, {alarms} false alarms")
        print(f"  {median:.1f} ms for a case; found: {found}")


if __name__ == "__main__":
    main()
