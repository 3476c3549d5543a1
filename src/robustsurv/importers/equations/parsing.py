"""Reading the lines of an equation, which may call its tables."""

import ast
from collections.abc import Callable, Mapping

from robustsurv.bounds.formulas.expression import Expression
from robustsurv.bounds.formulas.parsing import ExpressionParser
from robustsurv.errors import InputError
from robustsurv.importers.equations.columns import Columns
from robustsurv.importers.equations.document import Table
from robustsurv.importers.equations.tables import looked_up


class Parser(ExpressionParser):
    """Turns an equation's lines into expressions, one after another.

    Args:
        columns: Gives the raw columns.
        tables: Those that a formula may call by name.

    Attributes:
        unused: The names of the tables that no line has called yet.
    """

    allowed = f"{ExpressionParser.allowed} A table is used as a function is."
    if_too_deep = "Split it with let."

    def __init__(self, columns: Columns, tables: Mapping[str, Table]) -> None:
        super().__init__(columns.read)
        self.unused, self._columns, self._tables = set(tables), columns, tables
        self._built_in, self.functions = self.functions, [*self.functions, *tables]

    def _form(self, node: ast.expr, read: Callable[[ast.expr], Expression]) -> Expression:
        match node:
            case ast.Call(keywords=[]) if (name := self._name(node.func)) in self._tables:
                return self._look_up(str(name), node, read)
        return super()._form(node, read)

    def _look_up(self, name: str, node: ast.Call, read: Callable[[ast.expr], Expression]) -> Expression:
        if name in self._built_in:
            self._fail(f'the table "{name}" has the name of a function. Give it another.')
        if len(node.args) != 1:
            self._fail(f'"{self._text(node)}": a table takes one value.')
        self.unused.discard(name)
        table, column = self._tables[name], self._name(node.args[0])
        value = read(node.args[0]) if column is None else self.defined.get(column)
        try:
            if value is None:
                return self._columns.looked_up(str(column), table)
            if value.operation == "constant":
                raise InputError("a table takes a value that comes from a column.")
            return looked_up(value, table, self._columns.moves_in_steps(value))
        except InputError as error:
            self._fail(f'"{self._text(node)}": {error}')
