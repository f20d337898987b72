"""Element-wise primitives, in terms of the fewer operations of a `Program`."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from seqlabel.engines.kernel.program import ELEMENTWISE, Graph, Node, UnsupportedError

Equation = Any  # a JaxprEqn, whose variables have no shape or dtype in the eyes of a type checker
Rule = Callable[..., Node]

# The same on truth values as on the numbers 0 and 1.
LOGICAL = {"and": "min", "or": "max", "xor": "ne"}
# Exact on small integers held as floats, such as those of `jnp.where(x > 0, 1, 0)`.
EXACT = {"select_n", "eq", "ne", "lt", "le", "gt", "ge", "max", "min", "copy", "stop_gradient"}


def called_jaxpr(equation: Equation) -> Any:
    jaxpr = equation.params.get("jaxpr") or equation.params["call_jaxpr"]
    if jaxpr.debug_info.func_name == "exp_neg_sq":  # the gradient of erf, which JAX 0.12 computes on the bits
        return jax.make_jaxpr(lambda x: jnp.exp(-x * x))(equation.invars[0].aval)
    return jaxpr


def elementwise_rule(graph: Graph, equation: Equation) -> Rule | None:
    """What the equation does to nodes, if it is element-wise."""
    name = equation.primitive.name
    types = [atom.aval.dtype for atom in equation.invars]
    if name == "convert_element_type":
        return _conversion(graph, types[0], equation.params["new_dtype"])
    if all(dtype == jnp.bool_ for dtype in types) and name in (*LOGICAL, "not"):
        if name == "not":
            return lambda x: graph.apply("eq", x, graph.constant(0))
        return functools.partial(graph.apply, LOGICAL[name])
    rules: dict[str, Rule] = {
        "add_any": functools.partial(graph.apply, "add"),
        "clamp": lambda low, x, high: graph.apply("min", graph.apply("max", x, low), high),
        "copy": lambda x: x,
        "integer_pow": lambda x: _power(graph, x, equation.params["y"]),
        "log2": lambda x: graph.apply("mul", graph.apply("log", x), graph.constant(1 / math.log(2))),
        "name": lambda x: x,
        "one_minus_square": lambda x: graph.apply(
            "mul", graph.apply("sub", graph.constant(1), x), graph.apply("add", graph.constant(1), x)
        ),
        "select_n": functools.partial(_select, graph),
        "square": lambda x: _power(graph, x, 2),
        "stop_gradient": lambda x: x,
    }
    if name not in rules and name not in ELEMENTWISE:
        return None
    result = equation.outvars[0].aval.dtype
    if result != jnp.float32 and name not in EXACT and name != "is_finite":
        raise UnsupportedError(f"computes {name} in {result}")
    return rules.get(name, functools.partial(graph.apply, name))


def _conversion(graph: Graph, old: Any, new: Any) -> Rule:
    if new == jnp.bool_:
        return lambda x: graph.apply("ne", x, graph.constant(0))
    if new == jnp.bfloat16:
        return functools.partial(graph.apply, "bfloat16")
    if new in (old, jnp.float32) or (old == jnp.bool_ and jnp.issubdtype(new, jnp.integer)):
        return lambda x: x
    raise UnsupportedError(f"converts {old} to {new}")


def _select(graph: Graph, which: Node, *cases: Node) -> Node:
    if len(cases) != 2:
        raise UnsupportedError(f"selects from {len(cases)} arrays")
    return cases[int(which.detail)] if which.op == "constant" else graph.apply("select_n", which, *cases)


def _power(graph: Graph, x: Node, exponent: int) -> Node:
    if exponent < 0:
        return graph.apply("div", graph.constant(1), _power(graph, x, -exponent))
    if exponent == 0:
        return graph.constant(1)
    half = _power(graph, x, exponent // 2)
    square = graph.apply("mul", half, half)
    return graph.apply("mul", square, x) if exponent % 2 else square
