"""A plug-in that is given as an object, such as a function in a notebook: hashing it, and sending it."""

import copyreg
import dis
import inspect
import sys
from collections.abc import Iterable
from types import CodeType, FunctionType, ModuleType
from typing import Any

from sse_ray.plugins.sources import is_users_file
from sse_ray.storage import digest


def hash_object(root: object) -> str:
    """Its code and all the values that the code refers to. Unlike a pickle, this is the same in a new session."""
    leaves, pending, seen = list[object](), [root], dict[int, tuple[int, object]]()
    while pending:
        value = pending.pop()
        if type(value) in (str, bytes, int, float, bool, type(None)):
            leaves.append(value)
        elif id(value) in seen:
            leaves.append([seen[id(value)][0]])
        else:
            seen[id(value)] = len(seen), value  # Held, so that no later value has its id.
            pending += _parts(value)
    return digest(leaves)


def pickle_object(value: object) -> bytes:
    """With the code of the user's own modules, which the other node may lack."""
    import cloudpickle

    modules = {module for name, module in sys.modules.copy().items() if _is_users(module) and module.__name__ == name}
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(value)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _parts(value: Any) -> Iterable[object]:
    if type(value) in (list, tuple):
        return [len(value), *value]
    if type(value) is dict:
        return [len(value), *value.items()]
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_consts
    if isinstance(value, FunctionType) and is_users_file(value.__code__.co_filename):
        used = {name: value.__globals__[name] for name in _globals_read(value.__code__) if name in value.__globals__}
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__code__, value.__defaults__, value.__kwdefaults__, used, captured
    if isinstance(value, type | ModuleType) and _is_users(inspect.getmodule(value)):
        members = {name: member for name, member in vars(value).items() if callable(member) or name[:2] != "__"}
        return members, getattr(value, "__bases__", None)
    if isinstance(value, type | ModuleType):
        return [value.__name__]
    if isinstance(value, property):
        return [value.fget]
    if hasattr(value, "__wrapped__") or isinstance(value, FunctionType):
        return value.__name__, getattr(value, "__wrapped__", None)
    if reduce := copyreg.dispatch_table.get(type(value)):  # A compiled pattern, for one.
        return [reduce(value)]
    try:
        return [value.__reduce_ex__(4)]
    except Exception:  # A connection or a lock has no value to compare.
        return [type(value)]


def _globals_read(code: CodeType) -> list[str]:
    own = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    return own + [name for inner in code.co_consts if inspect.iscode(inner) for name in _globals_read(inner)]


def _is_users(module: object) -> bool:
    facts = getattr(module, "__dict__", {}) if isinstance(module, ModuleType) else {}
    return facts.get("__name__") == "__main__" or bool(facts.get("__file__") and is_users_file(facts["__file__"]))
