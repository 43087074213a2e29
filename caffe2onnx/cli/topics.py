"""Help that lists a command's flags under headings."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from caffe2onnx.cli.repeated_flags import CommandWatchingRepeats

F = TypeVar("F", bound=Callable[..., Any])
Flag = Callable[[Any], Any]
"""What `click.option` returns."""


def together(*flags: Flag) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for flag in reversed(flags):
            function = flag(function)
        return function

    return decorate


def topic(heading: str, *flags: Flag) -> Callable[[F], F]:
    """Flags that a `CommandWithTopics` lists under this heading. Several calls may share one."""

    def decorate(function: Any) -> Any:
        function = together(*flags)(function)
        for option in function.__click_params__[-len(flags) :]:
            option.topic = heading
        return function

    return decorate


class CommandWithTopics(CommandWatchingRepeats):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "topic", "Options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)
