"""Label Studio's JSON export, as one flat record for each annotation of a task."""

from collections.abc import Iterator, Mapping
from typing import Any

from whyrl.data.choices import is_choice
from whyrl.data.faults import BadRecord
from whyrl.data.values import listed, mapping


def is_task(record: Any) -> bool:
    has_annotations = isinstance(record, dict) and "annotations" in record
    return has_annotations and isinstance(record.get("data"), dict)


def flatten(task: Mapping[str, Any], control: str | None) -> Iterator[dict[str, Any]]:
    """`control` is the one that holds the vote. An annotation without it gives no choice."""
    for each in listed(task["annotations"], "annotations") or [{}]:
        annotation = mapping(each, "annotations")
        who = annotation.get("completed_by")
        if isinstance(who, Mapping):
            who = who.get("email") or who.get("id")
        results = [] if annotation.get("was_cancelled") else annotation.get("result")
        answers = dict(_answers(listed(results, "annotations")))
        votes = [control] if control else [n for n, said in answers.items() if _is_vote(said)]
        if len(votes) > 1:
            raise BadRecord(f"has several votes: {votes}. Name one with --column choice=NAME.")
        vote = {control or "choice": answers.pop(votes[0], None) if votes else None}
        about = {"annotator": who, "lead_time": annotation.get("lead_time")}
        yield {"id": task.get("id")} | task["data"] | about | answers | vote


def _answers(results: list[Any]) -> Iterator[tuple[str, Any]]:
    """By control. The one text box, if there is only one, is the reason."""
    results = [mapping(result, "annotations") for result in results]
    boxes = sum(result.get("type") == "textarea" for result in results)
    for result in results:
        value, name = mapping(result.get("value") or {}, "annotations"), result.get("from_name")
        if result.get("type") == "textarea":
            lines = value.get("text")
            written = "\n".join(map(str, lines)) if isinstance(lines, list) else lines
            yield "reason" if boxes == 1 else str(name), written
        else:
            yield str(name), value.get(str(result.get("type")), value)


def _is_vote(answer: Any) -> bool:
    """That of a Pairwise control, or of a Choices control whose options name the sides."""
    if isinstance(answer, Mapping):
        return "selected" in answer
    return isinstance(answer, list) and len(answer) == 1 and is_choice(answer[0])
