import click


@click.command()
def serve() -> None:
    from worker import services

    with services.connect():
        raise NotImplementedError


@click.command()
def up() -> None:
    from worker import services

    with services.connect():
        raise NotImplementedError
