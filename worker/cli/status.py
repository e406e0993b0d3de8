import click


@click.command()
def status() -> None:
    from worker import services

    with services.connect():
        raise NotImplementedError


@click.command()
def failures() -> None:
    from worker import services

    with services.connect():
        raise NotImplementedError
