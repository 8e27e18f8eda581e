"""Label Studio's JSON export, as one flat record for each annotation of a task."""

from collections.abc import Iterator, Mapping
from typing import Any

from whyrl.data.values import listed, mapping


def is_task(record: Any) -> bool:
    has_annotations = isinstance(record, dict) and "annotations" in record
    return has_annotations and isinstance(record.get("data"), dict)


def flatten(task: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """A task with no annotation, or a cancelled one, gives a record with no choice."""
    for each in listed(task["annotations"], "annotations") or [{}]:
        annotation = mapping(each, "annotations")
        who = annotation.get("completed_by")
        if isinstance(who, Mapping):
            who = who.get("email") or who.get("id")
        record = {"id": task.get("id")} | dict(task["data"])
        record |= {"choice": None, "annotator": who, "lead_time": annotation.get("lead_time")}
        results = [] if annotation.get("was_cancelled") else annotation.get("result")
        for result in listed(results, "annotations"):
            _add(record, mapping(result, "annotations"))
        yield record


def _add(record: dict[str, Any], result: Mapping[str, Any]) -> None:
    """The first text box is the reason. Other controls go under their own names."""
    value, name = mapping(result.get("value") or {}, "annotations"), str(result.get("from_name"))
    if "selected" in value:
        # A second comparison, such as one on another quality, is kept beside the first.
        first = record["choice"] is None
        record["choice" if first else name] = value if first else value["selected"]
    elif result.get("type") == "textarea":
        lines = value.get("text")
        written = "\n".join(map(str, lines)) if isinstance(lines, list) else lines
        record[name if "reason" in record else "reason"] = written
    else:
        record[name] = value.get(str(result.get("type")), value)
