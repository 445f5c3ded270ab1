"""``dsparse credentials``: what the files in ``deploy/`` secure a cluster with."""

import click

from dsparse.cli.session import one_line_errors


@click.command()
@click.argument("file", type=click.Path(dir_okay=False), metavar="FILE.json")
def credentials(file: str) -> None:
    """Write new TLS credentials for one job's cluster.

    Set DASK_CONFIG to the file for the scheduler, the workers and the client.
    """
    from dsparse.cluster.credentials import write_credentials

    with one_line_errors():
        write_credentials(file)
