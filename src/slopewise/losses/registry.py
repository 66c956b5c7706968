"""Losses, families and links by name. A model keeps only names and numbers, never code."""

from __future__ import annotations

from typing import Any

from slopewise.errors import InputError


class Registry(dict[str, Any]):
    """The classes of one kind that have a `name` of their own."""

    def enter(self, kind: type) -> None:
        """Called for each new subclass. A later class replaces an earlier one of its name, as
        when a notebook's cell runs again."""
        name = vars(kind).get("name")
        if not _is_built_in(kind):
            self._protect_built_ins(kind, name)
        if isinstance(name, str):
            self[name] = kind

    def _protect_built_ins(self, kind: type, name: object) -> None:
        for known_name, known in self.items():
            if not _is_built_in(known):
                continue
            if issubclass(kind, known):
                raise TypeError(
                    f"{known.__name__} cannot be subclassed, because its formulas and its "
                    "certificate hold only for itself. Define a link or a family, and combine "
                    "them with GLM(family, link)."
                )
            if name == known_name:
                raise TypeError(f'The name "{name}" is taken. Give {kind.__name__} another.')

    def require(self, instance: Any) -> None:
        """Refuse an object whose name would bring back another class, or none."""
        kind = type(instance)
        if self.get(getattr(instance, "name", "")) is not kind:
            raise InputError(
                f"{kind.__name__} needs a name that no other class has, since a model finds it "
                "again by that. Set `name` in the class."
            )


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("slopewise.")
