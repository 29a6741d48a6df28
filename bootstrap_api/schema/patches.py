"""Change a document by a patch, or by applying a manifest to it."""

import json
from collections.abc import Mapping
from typing import Any

import jsonpatch
import jsonpointer

from bootstrap_api import limits
from bootstrap_api.errors import Conflict, Refusal, TooLarge
from bootstrap_api.schema.documents import read_json

_OPERATIONS = 10_000


def merge_patch(target: Any, patch: Any) -> Any:
    """RFC 7386. Neither argument is changed."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value)
    return merged


def json_patch(target: Mapping[str, Any], operations: Any) -> Any:
    """RFC 6902. The library's messages quote values, so none of them is passed on."""
    if not isinstance(operations, list) or not all(isinstance(step, dict) for step in operations):
        raise Refusal("a JSON patch must be a list of operations")
    if len(operations) > _OPERATIONS:
        raise TooLarge(f"more operations than the limit of {_OPERATIONS:,} in one JSON patch")
    document, copied = json.loads(json.dumps(target)), 0
    for number, step in enumerate(operations, 1):
        try:
            if step.get("op") == "copy":  # each one can double the document
                copied += len(json.dumps(jsonpointer.resolve_pointer(document, step["from"])))
                if copied > limits.OBJECT_BYTES:
                    raise TooLarge("the patch copies more than the limit of 1.5 MiB for an object")
            document = jsonpatch.apply_patch(document, [step], in_place=True)
        except jsonpatch.JsonPatchTestFailed:
            raise Conflict(f"the test in operation {number} of the patch does not hold") from None
        except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, *_MALFORMED):
            raise Refusal(
                f"operation {number} of the patch is malformed, or names a path that is not there"
            ) from None
    try:
        return read_json(json.dumps(document).encode())  # holds the result to the limits of any input
    except RecursionError:
        raise TooLarge(f"the patch nests deeper than the limit of {limits.NESTING}") from None


_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, RecursionError)


def outline(value: Any) -> Any:
    """The keys of a manifest, without its values."""
    return (
        {key: outline(item) for key, item in value.items() if item is not None}
        if isinstance(value, dict)
        else 0
    )


def apply_manifest(current: Any, manifest: Any, last: Any) -> Any:
    """As `kubectl apply` does: what the last manifest had and this one lacks goes, and others' fields stay.

    `last` is the outline of the last manifest.
    """
    if not (isinstance(manifest, dict) and isinstance(current, dict)):
        return manifest
    last = last if isinstance(last, dict) else {}
    kept = {key: value for key, value in current.items() if key not in last}
    for key in last.keys() - manifest.keys():
        # The manifest no longer has the map, but what others put into it is still theirs.
        if key in ("labels", "annotations") and (rest := apply_manifest(current.get(key), {}, last[key])):
            kept[key] = rest
    return {
        **kept,
        **{key: apply_manifest(current.get(key), item, last.get(key)) for key, item in manifest.items()},
    }
