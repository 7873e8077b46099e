"""The `theorykit` command: finds the subcommand, runs it, and turns errors into exit codes."""

from __future__ import annotations

import argparse
import importlib
import itertools
import os
import re
import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from theorykit import __version__
from theorykit.cli.examples import EXAMPLES
from theorykit.cli.wording import with_flags
from theorykit.display.console import spell_out_on
from theorykit.errors import InputError, TheoryError, suggestion

# Subcommand: (module:function, summary). The function adds its arguments to a parser and returns
# the runner, `run(arguments) -> exit code`. Only the chosen one is imported.
COMMANDS = {
    "one-step": ("one_step:one_step", "how much one gradient step lowers the risk"),
    "conjugate-kernel": ("one_step:conjugate_kernel", "the spectrum of a random-features kernel"),
    "linear-ridge": ("one_step:linear_ridge", "the risk of ridge regression on the inputs"),
    "tangent-kernel": ("one_step:tangent_kernel", "the risk of the neural tangent kernel"),
    "two-layer": ("two_layer:two_layer", "simulate or predict a finite network, at any step size"),
    "spiked": ("spiked:spiked", "thresholds and kernel risks on spiked inputs"),
    "convex-fit": ("convex_fit:convex_fit", "the learning curve of any convex loss and penalty"),
    "expect": ("expect:expect", "a Gaussian expectation"),
    "hermite": ("hermite:hermite", "Hermite coefficients of a function"),
    "information-exponent": ("hermite:information_exponent", "the exponents of a link function"),
    "dual-kernel": ("kernels:dual_kernel", "the dual kernel of an activation"),
    "tau": ("kernels:tau", "the approximation error tau(kappa) after a large step"),
    "tau-star": ("kernels:tau_star", "the infimum of tau, and where it lies"),
    "solve": ("solve:solve", "solve self-consistent equations"),
    "check": ("check:check", "check every formula of every model by simulation"),
    "errata": ("errata:errata", "where the papers' printed formulas need correcting"),
}
_REFUSED, _INTERRUPTED = 2, 130


class _Formatter(argparse.HelpFormatter):
    """Wraps prose, but leaves an example's lines as they are, so that they can be copied."""

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        fill = super()._fill_text
        paragraphs = text.split("\n\n")
        return "\n\n".join(x if "\n  " in x else fill(x, width, indent) for x in paragraphs)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a later flag shares its start.
        super().__init__(**options, allow_abbrev=False, formatter_class=_Formatter)
        # Values such as -1e-3, -1/2 and -z^2 start with one dash; only -h is a short flag.
        self._negative_number_matcher = re.compile(r"-(?!-|h$)")

    def error(self, message: str) -> NoReturn:
        if found := re.search(r"invalid choice: '(.*)' \(choose from (.*)\)", message):
            word, choices = found[1], found[2].replace("'", "").split(", ")
            hint = suggestion(word, choices)
            message = message.partition(" (choose from")[0] if hint else message
        else:
            hint = ""
        raise InputError(f"{message}.{hint} See '{self.prog} --help'.")

    @property
    def flags(self) -> list[str]:
        return [flag for action in self._actions for flag in action.option_strings]

    def require_known_flags(self, words: Sequence[str]) -> None:
        """argparse would report the required flag as missing, and not the mistyped one."""
        for word in itertools.takewhile("--".__ne__, words):
            flag = word.partition("=")[0]
            if re.fullmatch(r"--[A-Za-z][\w-]*", flag) and flag not in self.flags:
                near = suggestion(flag[2:], [known.lstrip("-") for known in self.flags])
                hint = re.sub(r"'([^']+)'", r"--\1", near)
                raise InputError(f"unrecognized arguments: {flag}.{hint} See '{self.prog} --help'.")


def _parsers(words: list[str]) -> tuple[_Parser, _Parser]:
    """The parser of the whole line, and that of the command chosen (or the first again)."""
    parser = chosen = _Parser(
        prog="theorykit",
        description="Formulas with checked digits.",
        epilog=f"Each command has its own --help.\n\n{_example('expect')}",
    )
    parser.add_argument("--version", action="version", version=f"theorykit {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (home, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module, function = home.split(":")
            configure = getattr(importlib.import_module(f"theorykit.cli.{module}"), function)
            command.set_defaults(run=configure(command))
            command.epilog = "\n\n".join(filter(None, [command.epilog, _example(name)]))
            chosen = command
    return parser, chosen


def _example(command: str) -> str:
    """Each example as a comment and a command, which is broken between flags to fit 80 columns."""
    lines = ["examples:" if len(EXAMPLES[command]) > 1 else "example:"]
    for purpose, arguments in EXAMPLES[command].items():
        lines += [f"  # {purpose}", f"  theorykit {command}"]
        for part in re.split(r" (?=--)", arguments):
            if len(lines[-1]) + len(part) > 77:
                lines[-1:] = [lines[-1] + " \\", "     "]
            lines[-1] += " " + part
    return "\n".join(lines)


def _run(arguments: argparse.Namespace) -> int:
    """Run a command, and say on stderr what each typed formula was understood to mean."""
    from theorykit.reading.reader import recording

    with recording() as readings, warnings.catch_warnings():
        warnings.showwarning = lambda note, *_: print(
            f"theorykit: warning: {with_flags(str(note), arguments.flags)}", file=sys.stderr
        )
        code = int(arguments.run(arguments))
    for text, value in readings.items():
        # Defaults and the formulas of the built-in checks are not the user's.
        is_typed = any(
            text == x or (isinstance(x, list) and text in x) for x in vars(arguments).values()
        )
        if is_typed and not value.is_Atom and not text.isidentifier():
            parts = (
                [f"{x.lhs} = {x.rhs}" for x in value] if isinstance(value, Iterable) else [value]
            )
            print(*(f"read as: {part}" for part in parts), sep="\n", file=sys.stderr)
    return code


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line. Exit 0 on success, 1 if a check disagrees, 2 on a refusal."""
    for stream in (sys.stdout, sys.stderr):
        spell_out_on(stream)
    words, flags = list(sys.argv[1:] if argv is None else argv), list[str]()
    try:
        parser, command = _parsers(words)
        if not words:
            parser.print_help(sys.stderr)
            return _REFUSED
        if not {"-h", "--help"} & set(words):
            command.require_known_flags(words[:1] if command is parser else words)
        arguments = parser.parse_args(words)
        flags = arguments.flags = command.flags
        return _run(arguments)
    except TheoryError as error:
        print(f"theorykit: {with_flags(str(error), flags)}", file=sys.stderr)
        return _REFUSED
    except KeyboardInterrupt as interrupt:
        print(f"theorykit: interrupted. {interrupt}", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        # The pipe was closed, as by `| head`. Without this, Python's last flush would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
