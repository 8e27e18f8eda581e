"""Flags from each command's settings, and exit codes from its errors."""

import gc
import inspect
import io
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module
from typing import Annotated, Any

from cyclopts import App, CycloptsError, Parameter
from pydantic.fields import FieldInfo

from whyrl import api, control, data, experiment, label
from whyrl.cli.show import agreement_in_brief, audit_in_brief, show, trace_in_brief
from whyrl.console import complain, notice
from whyrl.data.reader import no_collection
from whyrl.errors import InputError, WhyrlError
from whyrl.launch import place
from whyrl.settings.base import AS_LIST, Settings
from whyrl.settings.data import ReadSettings
from whyrl.settings.inference import DemoSettings
from whyrl.settings.models import ModelSettings, RewardMixSettings
from whyrl.settings.training import TrainSettings

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
VERDICTS = {"ship": 0, "block": 3, "inconclusive": 4}
NUMBERS = (int, float, int | None, float | None)

COMMANDS: Sequence[Callable[..., Any]] = (
    api.demo,
    api.init,
    api.run,
    api.sft,
    api.dimensions,
    api.reward,
    api.explainer,
    api.ppo,
    api.grpo,
    api.dpo,
    api.sample,
    api.score,
    api.explain,
    api.check,
    api.judge,
    api.audit,
    api.gate,
    api.case,
    api.trace,
    api.repair,
    api.serve,
    api.agreement,
)
GROUPS: dict[tuple[str, str], Sequence[Callable[..., Any]]] = {
    ("label", "Add items to label, invite people, or export votes."): (
        label.add,
        label.stop,
        label.invite,
        label.export,
    ),
    ("experiment", "Sweep the KL price, scale the reward, or test whether explanations help."): (
        experiment.sweep,
        experiment.scaling,
        experiment.explanations,
    ),
    ("control", "Train or evaluate an agent in a Gymnasium environment."): (
        control.train,
        control.eval,
    ),
    ("data", "Check, convert or split a data file."): (data.check, data.convert, data.split),
}
BRIEFS: dict[Callable[..., Any], Callable[[Any], Any]] = {
    api.audit: audit_in_brief,
    api.trace: trace_in_brief,
    api.agreement: agreement_in_brief,
}
"""What a person is shown of a long result."""


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    about = "RLHF that can say why."
    app = App("whyrl", about, help_format="plaintext", suppress_keyboard_interrupt=False)
    groups = [(App(*named, sort_key=len(COMMANDS)), own) for named, own in GROUPS.items()]
    for group, _ in groups:
        app.command(group)
    for parent, functions in ((app, COMMANDS), *groups):
        for order, function in enumerate(functions):
            parent.command(_command(function), name=function.__name__, sort_key=order)
    try:
        code = app(arguments, exit_on_error=False, print_error=False, result_action="return_value")
    except (CycloptsError, WhyrlError) as error:
        cure = " See --help for the flags." if isinstance(error, CycloptsError) else ""
        complain(" ".join(str(error).splitlines()) + cure)
        return BAD_INPUT if isinstance(error, CycloptsError | InputError) else FAILED
    except KeyboardInterrupt:
        notice("Interrupted. The same command resumes a run from its last checkpoint.")
        return INTERRUPTED
    return int(code or 0)


def _command(function: Callable[..., Any]) -> Callable[..., int]:
    """Flags arrive as text, and only if given: the settings convert them and supply the rest."""

    settings: type[Settings] = vars(function)["settings"]

    def command(*first: str, json: bool = False, **flags: Any) -> int:
        rank, processes = place()
        if processes > 1 and not issubclass(settings, TrainSettings):
            raise InputError("Only language models train in several processes. Drop torchrun.")
        # Whatever a reward function or a library prints must not mix with the result.
        with redirect_stdout(sys.stderr):
            given = settings(**flags, **{str(settings.positional): each for each in first if each})
            if isinstance(given, ModelSettings | RewardMixSettings | DemoSettings):
                _import_model_libraries()
            result = inspect.unwrap(function)(given)
        shown = BRIEFS[function](result) if function in BRIEFS and not json else result
        if not rank:
            show(shown, as_json=json, written_to=flags.get("out"))
        return VERDICTS[result["verdict"]] if function in (api.gate, api.run) else 0

    def order(name: str) -> tuple[bool, bool, bool]:
        optional = not settings.model_fields[name].is_required()
        return name != settings.positional, optional, optional and name in ReadSettings.model_fields

    fields = {
        name: settings.model_fields[name] for name in sorted(settings.model_fields, key=order)
    }
    fields["json"] = FieldInfo(annotation=bool, default=False, description="Print JSON only.")
    parameters = [_flag(name, field) for name, field in fields.items()]
    if settings.positional:
        parameters[0] = parameters[0].replace(kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__doc__ = function.__doc__
    return command


@cache
def _import_model_libraries() -> None:
    """Their objects last as long as the process. Searching them for garbage would take seconds."""
    with no_collection():
        import_module("transformers.modeling_utils")
        gc.freeze()


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    kind: Any = bool if field.annotation is bool else str
    if AS_LIST in field.metadata:
        kind = list[str]
    text = field.description or ""
    if field.is_required():
        text += " Required."
    elif field.default not in (None, []) and kind is not bool:
        text += f" Default: {field.default}."
    flag = Parameter(
        alias="--lr" if name == "learning_rate" else None,
        help=text,
        metavar="NUMBER" if field.annotation in NUMBERS else None,
        negative=(),
        show_default=False,
    )
    annotation = Annotated[kind | None, flag]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
