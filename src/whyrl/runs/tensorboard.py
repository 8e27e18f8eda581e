"""Metrics as a TensorBoard event file.

The usual writers work on a background thread, which hangs the run when the disk is full.
"""

import io
import time
from collections.abc import Iterable, Mapping
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

FILE = "tensorboard/events.out.tfevents.whyrl"


def events(metrics: Iterable[Mapping[str, Any]]) -> bytes:
    """One event for each step's metrics, to append to the file."""
    buffer = io.BytesIO()
    for line in metrics:
        event = Event(wall_time=time.time(), step=line["step"])
        for name, value in line.items():
            if name != "step" and value is not None:
                event.summary.value.add(tag=name, simple_value=value)
        RecordWriter(buffer).write(event.SerializeToString())
    return buffer.getvalue()
