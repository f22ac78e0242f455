"""Building Python code from `ast` nodes.

Templates are ours. A rule's text reaches the code only as constants, never as a name or as source.
"""

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any


class Namespace:
    """The globals of some compiled functions. There are no built-ins among them but those listed."""

    def __init__(self, helpers: Mapping[str, object]) -> None:
        builtins = {function.__name__: function for function in (bool, float, int, len, max, min, str)}
        self._globals: dict[str, Any] = {"__builtins__": builtins, **helpers}
        self._names: dict[int, str] = {}

    def refer(self, value: object) -> ast.expr:
        if value is None or isinstance(value, bool) or type(value) in (int, float, str, bytes):
            return ast.Constant(value)  # type: ignore[arg-type]
        name = self._names.setdefault(id(value), f"_{len(self._names)}")
        self._globals[name] = value
        return ast.Name(name, ast.Load())

    def call(self, function: Callable[..., object], *args: ast.expr) -> ast.expr:
        return ast.Call(self.refer(function), list(args), [])

    def define(self, arguments: Sequence[str], body: list[ast.stmt]) -> Callable[..., Any]:
        module = ast.parse(f"def _condition({', '.join(arguments)}): pass")
        assert isinstance(module.body[0], ast.FunctionDef)
        module.body[0].body = body
        exec(compile(ast.fix_missing_locations(module), "<condition>", "exec"), self._globals)
        function: Callable[..., Any] = self._globals.pop("_condition")
        return function


class _Fill(ast.NodeTransformer):
    def __init__(self, holes: Mapping[str, ast.expr]) -> None:
        self._holes = holes

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._holes.get(node.id, node)


def expression(template: str, **holes: ast.expr) -> ast.expr:
    filled: ast.expr = _Fill(holes).visit(ast.parse(template, mode="eval").body)
    return filled


def statements(template: str, **holes: ast.expr) -> list[ast.stmt]:
    module: ast.Module = _Fill(holes).visit(ast.parse(template))
    return module.body
