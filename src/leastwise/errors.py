"""The one exception that bad input raises."""


class LeastwiseError(ValueError):
    """A problem with the user's data, options or files: what is wrong, then the way out."""

    def __init__(self, problem: str, hint: str = "") -> None:
        super().__init__(problem, hint)
        self.problem = problem
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.problem} {self.hint}".strip()
