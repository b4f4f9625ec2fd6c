"""A word problem that one calculation answers, as in the `svamp` recipe.

It is written against the interface of `env.factory`, as a user's class would be.
"""

import math
from typing import Any

from plangrad.data.equations import calculations, numbers_in
from plangrad.rollout.tools.calculator import Calculator


class WordProblem:
    def reset(self, **row: Any) -> None:
        """Of a row it reads the problem and the answer, and never the equation."""
        cells = {name.casefold(): cell for name, cell in row.items() if cell is not None}
        body, question = cells.get("body", ""), cells.get("question") or cells.get("query", "")
        numbers = numbers_in(question if body in question else f"{body} {question}")
        self._gold = float(str(cells["answer"]).replace(",", "")) if "answer" in cells else None
        # With no input, a valid action stands for any expression.
        self.valid_actions = [("calculator", text) for text in calculations(numbers) or [""]]
        self.done = False
        self.success = None if self._gold is None else False

    def calculator(self, expression: str) -> str:
        """Work out the answer."""
        self.done = True
        result = Calculator()(expression)
        if self._gold is not None:
            self.success = math.isclose(float(result), self._gold, rel_tol=1e-7)
        return result
