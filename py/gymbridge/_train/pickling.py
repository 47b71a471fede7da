"""Pickles what a notebook defines, so that the same definition gives the same bytes."""

from __future__ import annotations

import base64
import hashlib
import io
import marshal
import reprlib
from types import CodeType
from typing import Any

import cloudpickle

_CLASS_MAKERS = "_make_skeleton_class", "_make_skeleton_enum"


def dumps(value: Any) -> bytes:
    """Return a pickle in base64, with the code and the values that the value refers to."""
    return base64.b64encode(_Pickler.dumps(value))


def mentions(value: Any, text: str) -> bool:
    return text.encode() in _Pickler.dumps(value)


def fingerprint(value: Any) -> str:
    """Return a hash of the value that a new kernel, or moving its code, leaves the same."""
    return hashlib.sha256(_Placeless.dumps(value)).hexdigest()[:12]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    @classmethod
    def dumps(cls, value: Any) -> bytes:
        pickled = io.BytesIO()
        try:
            cls(pickled).dump(value)
        except Exception as error:
            if cls is _Pickler and isinstance(error.__cause__, Exception):
                error = error.__cause__  # from a class's fingerprint
            raise TypeError(
                f"{reprlib.repr(value)} cannot be sent to the workers ({error}); open files, locks "
                "and connections inside the env, not in its arguments or in variables that it "
                "refers to"
            ) from error
        return pickled.getvalue()

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):  # in version 2, the same code gives the same bytes
            return marshal.loads, (marshal.dumps(self.code(obj), 2),)
        reduced = super().reducer_override(obj)
        if reduced is NotImplemented or getattr(reduced[0], "__name__", "") not in _CLASS_MAKERS:
            return reduced
        make, (*args, _, extra), (attributes, slots), *rest = reduced
        for incidental in ("__slotnames__", "__firstlineno__"):
            attributes.pop(incidental, None)
        return make, (*args, self.class_id(obj), extra), (attributes, slots), *rest

    def code(self, code: CodeType) -> CodeType:
        """Keep the file name, which cloudpickle drops, for the env's tracebacks."""
        return code

    def class_id(self, cls: type) -> str | None:
        """Replace the random id by which cloudpickle knows one class in several pickles."""
        return fingerprint(cls)


class _Placeless(_Pickler):
    def code(self, code: CodeType) -> CodeType:
        inner = tuple(self.code(c) if isinstance(c, CodeType) else c for c in code.co_consts)
        return code.replace(co_filename="", co_firstlineno=1, co_consts=inner)

    def class_id(self, cls: type) -> None:
        return None
