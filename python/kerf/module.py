"""Modules, which find their parameters and children among their attributes."""

from __future__ import annotations

import difflib
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kerf.dtypes import DTypeLike
from kerf.ops import zeros
from kerf.tensor import Tensor


class Unloaded(Tensor):
    """A parameter that has its shape and dtype, and awaits its elements."""

    def __init__(self, shape: Sequence[int], dtype: DTypeLike | None = None) -> None:
        super().__init__(zeros(shape, dtype))

    def _operand(self) -> int:
        raise ValueError(f"{self!r} is used; give it a value, or call load_state_dict")

    def __reduce__(self) -> tuple[Any, ...]:
        return Unloaded, (self.shape, self.dtype)

    def __repr__(self) -> str:
        return f"an unloaded {self.dtype} parameter of shape {self.shape}"


class _Slot(NamedTuple):
    name: str
    holder: Any
    key: Any

    @property
    def value(self) -> Any:
        return self.holder[self.key]


def _slots(holder: Any, prefix: str = "") -> Iterator[_Slot]:
    """The tensors and modules in a dict or list, and in those that it holds."""
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        slot = _Slot(f"{prefix}{key}", holder, key)
        if isinstance(slot.value, Tensor | Module):
            yield slot
        elif isinstance(slot.value, dict | list | tuple):
            yield from _slots(slot.value, f"{slot.name}.")


class Module:
    """A function with parameters. Subclasses define `forward`."""

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def __setattr__(self, name: str, value: object) -> None:
        """An array that takes the place of a parameter becomes one."""
        if isinstance(vars(self).get(name), Tensor) and isinstance(value, np.ndarray):
            value = Tensor(value)
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        lines = [f"{name}: {_type_text(tensor)}" for name, tensor in self.named_parameters()]
        lines += [f"{name}: {child!r}" for name, child in self.named_children()]
        body = "".join(textwrap.indent(f"\n{line}", "  ") for line in lines)
        return f"{type(self).__name__}({body})"

    def _members(self) -> dict[str, Any]:
        return vars(self)

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        """Its own, without its children's."""
        return ((s.name, s.value) for s in _slots(self._members()) if isinstance(s.value, Tensor))

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return ((s.name, s.value) for s in _slots(self._members()) if isinstance(s.value, Module))

    def _parameter_slots(self, prefix: str = "") -> Iterator[_Slot]:
        for slot in _slots(self._members(), prefix):
            if isinstance(slot.value, Module):
                yield from slot.value._parameter_slots(f"{slot.name}.")
            else:
                yield slot

    def state_dict(self) -> dict[str, Tensor]:
        """All parameters, by their dotted names."""
        return {slot.name: slot.value for slot in self._parameter_slots()}

    def load_state_dict(
        self, state_dict: Mapping[str, object], strict: bool = True
    ) -> tuple[set[str], set[str]]:
        """Sets the parameters, or none if any is at fault. Returns the missing and the unexpected
        names, of which `strict` allows none."""
        slots = {slot.name: slot for slot in self._parameter_slots()}
        missing, unexpected = slots.keys() - state_dict.keys(), state_dict.keys() - slots.keys()
        if strict and (missing or unexpected):
            raise KeyError(_mismatch(missing, unexpected))
        loaded = [(slot, Tensor(state_dict[n])) for n, slot in slots.items() if n not in missing]
        for slot, new in loaded:
            old = slot.value
            if (new.dtype, new.shape) != (old.dtype, old.shape):
                wanted, given = _type_text(old), _type_text(new)
                raise ValueError(f"the parameter {slot.name} must be {wanted}, not {given}")
            if isinstance(slot.holder, tuple):
                raise TypeError(f"the parameter {slot.name} is in a tuple; keep it in a list")
        for slot, new in loaded:
            slot.holder[slot.key] = new
        return missing, unexpected


def _type_text(tensor: Tensor) -> str:
    return f"{tensor.dtype}{list(tensor.shape)}"


def _mismatch(missing: set[str], unexpected: set[str]) -> str:
    faults = [f"{name} is missing" for name in sorted(missing)]
    for name in sorted(unexpected):
        nearest = difflib.get_close_matches(name, missing, n=1)
        faults.append(f"{name} is unexpected" + "".join(f" (is it {n}?)" for n in nearest))
    return "; ".join(faults)
