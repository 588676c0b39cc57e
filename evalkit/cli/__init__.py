"""The command line: arguments, messages and exit status. Commands import what they need when they run."""

import gc
import logging
import os
import sys
import traceback
from typing import Any

import click

from evalkit.cli import publishing, reviewing, standalone, studies, writing
from evalkit.cli.streams import protect_streams
from evalkit.errors import EvalkitError, Stopped

# Python's own status for a crash is 1, which here says that a gate failed.
CRASHED = 5


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from evalkit.text import printable

        # Looked up each time, because a progress display replaces it.
        print(printable(record.getMessage()), file=sys.stderr)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def main(self, *args: Any, **options: Any) -> Any:
        protect_streams()
        return super().main(*args, **options)

    def invoke(self, ctx: click.Context) -> Any:
        # Starting a thread for each core costs more than our small matrices gain.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # Imports and results are millions of objects that all stay alive, so looking for garbage often is wasted.
        gc.set_threshold(100_000)
        log = logging.getLogger("evalkit")
        log.handlers, log.propagate = [_Messages()], False
        log.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except EvalkitError as error:
            log.error(f"Error: {error}")
            ctx.exit(error.status)
        except OSError as error:
            # From a library's own files, as when the disk is full.
            log.error(f"Error: {error}. Finished calls are kept: fix that and run again.")
            ctx.exit(Stopped.status)
        except KeyboardInterrupt:
            log.error("Interrupted. Finished calls are kept, and running again continues.")
            ctx.exit(Stopped.status)
        except click.ClickException, click.exceptions.Exit:
            raise
        except Exception:
            for line in traceback.format_exc().splitlines():
                log.error(line)
            log.error("Error: this is a fault in evalkit. Finished calls are kept.")
            ctx.exit(CRASHED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="blind-evalkit", prog_name="evalkit")
def main() -> None:
    """Compare language models blind, in any language.

    Exit status: 0 done, 1 a gate failed or a folder did not verify, 2 bad input or set-up, 3 incomplete (running again
    continues), 4 a gate was inconclusive, 5 a fault in evalkit.
    """


for command in (*studies.COMMANDS, *reviewing.COMMANDS, *publishing.COMMANDS, *writing.COMMANDS, *standalone.COMMANDS):
    main.add_command(command)
