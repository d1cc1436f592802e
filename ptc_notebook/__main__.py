"""Run the bundled example, open the tutorials, or write a report or a forecast, with no notebook."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import io
import sys
from pathlib import Path

import ptc_notebook as ptc

_PACKAGE = Path(__file__).parent
_FIRST_TUTORIAL = "01-quickstart.ipynb"
_NOT_TUTORIALS = {"conftest.py", "__pycache__"}


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    # With --lab, a word that is no option of ours goes to JupyterLab, and is no command.
    parser = _parser(with_commands="--lab" not in arguments)
    flags, for_jupyter = parser.parse_known_args(arguments)
    if for_jupyter and not flags.lab:
        parser.error(f"unrecognized arguments: {' '.join(for_jupyter)}")
    if not flags.model and (flags.base_url or flags.api or flags.programs):
        parser.error("--base-url, --api and --programs describe a real model. Name it with --model.")
    if flags.lab and flags.model:
        parser.error("--lab takes no model. Choose one in the notebook, with %config PTC.model.")
    try:
        if flags.command:
            return _report(flags) if flags.command == "report" else _forecast(flags)
        return _open_lab(for_jupyter) if flags.lab else _run_example(flags)
    except (ptc.ConfigError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _parser(*, with_commands: bool) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m ptc_notebook",
        description="Answers a question about a SQLite database with a program that runs in local V8. "
        "The model is scripted, and needs no key, unless you name one.",
        allow_abbrev=False,
    )
    parser.add_argument("--model", help="a real model, such as gpt-5.6; reads OPENAI_API_KEY")
    parser.add_argument("--base-url", metavar="URL", help="an OpenAI-compatible server")
    parser.add_argument("--api", choices=("responses", "chat"), help="chat for Ollama, vLLM and llama.cpp")
    parser.add_argument(
        "--programs", choices=("tool", "text"), help="text for a model that cannot call tools"
    )
    parser.add_argument(
        "--html", type=Path, default="ptc-run.html", metavar="FILE", help="where the view goes (%(default)s)"
    )
    parser.add_argument(
        "--lab",
        action="store_true",
        help="copy the tutorials here, overwriting nothing, and open JupyterLab with any further arguments",
    )
    parser.set_defaults(command=None)
    if with_commands:
        commands = parser.add_subparsers(dest="command", title="other commands")
        report = commands.add_parser("report", help="show the latest report of a study's folder")
        report.add_argument("folder", metavar="FOLDER")
        report.add_argument(
            "--html", type=Path, metavar="FILE", help="write one offline page with every case"
        )
        report.add_argument(
            "--markdown", type=Path, metavar="FILE", help="write a summary for a pull request"
        )
        forecast = commands.add_parser(
            "forecast", help="say what programs would save an agent, from its logs"
        )
        forecast.add_argument("logs", metavar="LOGS")
        forecast.add_argument("--writes", nargs="*", metavar="NAME", help="the tools that write, or patterns")
        forecast.add_argument("--html", type=Path, metavar="FILE", help="write the forecast as a page")
    return parser


def _report(flags: argparse.Namespace) -> int:
    report = ptc.load(flags.folder)
    if not isinstance(report, ptc.Report):
        raise ptc.ConfigError(
            f"{flags.folder} is not a study. Give the folder that you passed to evaluate or compare.",
            code="not-a-study",
        )
    print(repr(report))
    if flags.html:
        report.to_html(flags.html)
        print(f"The page is in {flags.html}.", file=sys.stderr)
    if flags.markdown:
        # Not replaced atomically, since CI names a file of its own, as in $GITHUB_STEP_SUMMARY.
        flags.markdown.parent.mkdir(parents=True, exist_ok=True)
        flags.markdown.write_text(report.to_markdown(), "utf-8")
        print(f"The summary is in {flags.markdown}.", file=sys.stderr)
    return 0


def _forecast(flags: argparse.Namespace) -> int:
    from ptc_notebook.views.hints import in_magic

    forecast = ptc.forecast(flags.logs, writes=flags.writes)
    with in_magic():  # Its advice then names flags.
        print(repr(forecast))
        if flags.html:
            forecast.to_html(flags.html)
            print(f"The page is in {flags.html}.", file=sys.stderr)
    return 0


def _run_example(flags: argparse.Namespace) -> int:
    from ptc_notebook import example

    options = {name: value for name in ("base_url", "api", "programs") if (value := getattr(flags, name))}
    model = ptc.OpenAIModel(flags.model, **options) if flags.model else example.scripted_model()
    with contextlib.closing(example.open_database()) as database:
        run = ptc.run(example.QUESTION, tools=example.tools_over(database), model=model)
        right = ", ".join(f"{sku} by {short}" for sku, short in example.shortfalls(database))
    print(repr(run))
    if run.status == "completed":
        print(f"\nTo check that answer, one SQL query gives: {right}.")
    run.to_html(flags.html)
    print(f"The view of this run is in {flags.html}.")
    if not flags.model:
        print("The model was scripted; V8 and the database were real. Try --model NAME, or --lab.")
    return 0 if run.status == "completed" else 1


def _open_lab(arguments: list[str]) -> int:
    copied, kept = copy_tutorials(Path.cwd())
    print(f"Tutorial files: {copied} copied here, {kept} already here and left as they are.", flush=True)
    if importlib.util.find_spec("jupyterlab") is None:
        raise ptc.ConfigError(
            f"JupyterLab is not installed. Run: {sys.executable} -m pip install jupyterlab pandas",
            code="missing-extra",
        )
    from jupyterlab.labapp import LabApp

    LabApp.launch_instance([_FIRST_TUTORIAL, *arguments])  # type: ignore[no-untyped-call]
    return 0


def copy_tutorials(folder: Path) -> tuple[int, int]:
    """Copy the tutorials. Return how many files were copied, and how many were there already."""
    in_wheel = _PACKAGE / "notebooks"
    source = in_wheel if in_wheel.is_dir() else _PACKAGE.parent / "notebooks"
    copied = kept = 0
    for path in sorted(source.rglob("*")):
        relative = path.relative_to(source)
        if path.is_dir() or any(part in _NOT_TUTORIALS or part.startswith(".") for part in relative.parts):
            continue
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        try:
            with (folder / relative).open("xb") as target:
                target.write(path.read_bytes())
            copied += 1
        except FileExistsError:
            kept += 1
    return copied, kept


if __name__ == "__main__":
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A model may write what the console cannot show.
    sys.exit(main())
