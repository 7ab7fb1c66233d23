"""What a model is for. A task decides how text becomes examples, and how output is finished and scored."""

from nmtkit.errors import InputError, suggest
from nmtkit.tasks.base import Task
from nmtkit.tasks.language_model import LanguageModelling
from nmtkit.tasks.parsing import Parsing
from nmtkit.tasks.translation import Translation

__all__ = ["TASKS", "Task", "find_task"]

TASKS: dict[str, Task] = {task.name: task for task in (Translation(), LanguageModelling(), Parsing())}


def find_task(name: str, location: str) -> Task:
    if name not in TASKS:
        raise InputError(f"{location}: there is no task {name!r}. {suggest(name, TASKS)}")
    return TASKS[name]
