"""A factor of a fitted formula, such as ``np.log(bili)``, as Python's parser sees it. It is never run."""

import ast
import builtins
from typing import Any, NoReturn

import pandas as pd

from robustsurv.errors import NoBoundsError


class Factor:
    """Made from formulaic's factor and its fitted model spec.

    Attributes:
        tree: A plain column is given as ``Q("name")``, which means the same.
        aliases: The column behind each name that stands for one in backticks.
    """

    def __init__(self, factor: Any, spec: Any, frame: pd.DataFrame) -> None:
        from formulaic.utils.code import sanitize_variable_names

        self.text, self.frame, self._states = factor.expr, frame, spec.transform_state
        self.aliases: dict[str, str] = {}
        if factor.eval_method.value == "lookup":
            plain = f"Q({self.text!r})"
        else:
            plain = sanitize_variable_names(self.text, {}, self.aliases)
        self.tree = ast.parse(plain, mode="eval").body

    @property
    def columns(self) -> set[str]:
        """Those that it reads. formulaic's own list takes a dot in a name for the start of a method."""
        from formulaic.transforms import TRANSFORMS

        read, others = set(), set()
        for node in ast.walk(self.tree):
            match node:
                case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                    read.add(name)
                case ast.arg(arg=name) | ast.Name(id=name, ctx=ast.Store()):
                    others.add(name)
                case ast.Name(id=name):
                    name = self.aliases.get(name, name)
                    if name in self.frame or not (name in TRANSFORMS or hasattr(builtins, name)):
                        read.add(name)
        return read - others

    def state(self, call: ast.Call) -> Any:
        """What the transform that is called has learnt."""
        if (name := ast.unparse(call)) not in self._states:
            self.refuse(call)
        return self._states[name]

    def spelt(self, node: ast.expr) -> str:
        return self.text if node is self.tree else ast.unparse(node)

    def refuse(self, node: ast.expr) -> NoReturn:
        raise NoBoundsError(f'its formula has "{self.spelt(node)}", for which there are no bounds')
