"""Strategic merge patches, which `kubectl patch` sends by default and `apply` sends for core kinds.

Kubernetes merges two lists of every object's metadata. Cluster API gives no list a merge key, so any
other is replaced, as in a merge patch.
"""

from collections.abc import Callable
from typing import Any

from bootstrap_api.errors import Refusal
from bootstrap_api.models import Json

_DIRECTIVE, _RETAIN = "$patch", "$retainKeys"
_ORDER, _REMOVE = "$setElementOrder/", "$deleteFromPrimitiveList/"

_Path = tuple[str, ...]

_MERGE_KEYS: dict[_Path, Callable[[Any], Any]] = {
    ("metadata", "finalizers"): lambda item: item,
    ("metadata", "ownerReferences"): lambda item: item.get("uid") if isinstance(item, dict) else None,
}


def strategic_patch(target: Any, patch: Any, path: _Path = ()) -> Any:
    """Neither argument is changed."""
    if isinstance(patch, list):
        items = [item for item in patch if item != {_DIRECTIVE: "replace"}]
        if path in _MERGE_KEYS and len(items) == len(patch):
            return _merge_list(target or [], items, path)
        if any(isinstance(item, dict) and _DIRECTIVE in item for item in items):
            raise Refusal(f"{'.'.join(path)} has no merge key, so a patch must give the whole list.")
        return items
    if not isinstance(patch, dict):
        return patch
    directive = patch.get(_DIRECTIVE, "merge")
    if directive not in ("merge", "replace", "delete"):
        raise Refusal(f"{_DIRECTIVE} must be merge, replace or delete.")
    if directive == "delete":
        return None
    merged = dict(target) if isinstance(target, dict) and directive == "merge" else {}
    for key, value in patch.items():
        if key not in (_DIRECTIVE, _RETAIN) and not key.startswith((_ORDER, _REMOVE)):
            merged[key] = strategic_patch(merged.get(key), value, (*path, key))
    _edit_lists(merged, patch, path)
    kept = set(_names(patch[_RETAIN], _RETAIN)) if _RETAIN in patch else merged
    return {key: value for key, value in merged.items() if value is not None and key in kept}


def _merge_list(target: list[Any], patch: list[Any], path: _Path) -> list[Any]:
    merged = dict(zip(_identities(target, path), target, strict=True))
    for identity, item in zip(_identities(patch, path), patch, strict=True):
        merged[identity] = strategic_patch(merged.get(identity), item, (*path, identity))
    return [item for item in merged.values() if item is not None]


def _edit_lists(merged: Json, patch: Json, path: _Path) -> None:
    for at in _MERGE_KEYS:
        name = at[-1]
        if at[:-1] != path or not isinstance(merged.get(name), list):
            continue
        removed = set(_identities(patch.get(_REMOVE + name, []), at))
        order = _identities(patch.get(_ORDER + name, []), at)
        items = dict(zip(_identities(merged[name], at), merged[name], strict=True))
        merged[name] = [
            items[key] for key in dict.fromkeys([*order, *items]) if key in items and key not in removed
        ]


def _identities(items: Any, path: _Path) -> list[str]:
    return _names(list(map(_MERGE_KEYS[path], items)) if isinstance(items, list) else None, ".".join(path))


def _names(values: Any, what: str) -> list[str]:
    if not (isinstance(values, list) and all(isinstance(value, str) for value in values)):
        raise Refusal(f"The patch must give {what} as a list in which every item has its key.")
    return values
