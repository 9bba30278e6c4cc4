"""The `crushform` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import io
import logging
import sys

import typer

from crushform_gpu._cli import (
    check_command,
    fit_command,
    import_command,
    replay_command,
    run_command,
    settings_command,
    table_command,
    view_commands,
)
from crushform_gpu._errors import CrushformError, InputError

app = typer.Typer(
    help="Dents, glass, doors and trees for fleets of vehicles.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("run")(run_command.run)
app.command("replay")(replay_command.replay)
app.command("table")(table_command.table)
app.command("info")(view_commands.info)
app.command("check")(check_command.check)
app.command("settings")(settings_command.settings)
app.command("import")(import_command.import_mesh)
app.command("fit")(fit_command.fit)
app.command("report")(view_commands.report)
app.command("render")(view_commands.render)
app.command("export")(view_commands.export)
app.command("dataset")(view_commands.dataset)


def main() -> None:
    notices = logging.StreamHandler()
    notices.setFormatter(logging.Formatter("warning: %(message)s"))
    logging.getLogger("crushform_gpu").addHandler(notices)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected on Windows, its code page lacks many letters. A path's stray bytes go out as they came in.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        app(prog_name="crushform")
    except CrushformError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:  # the system's own, such as a full disk under the standard output
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory")
