import click


@click.command()
def feed() -> None:
    from worker import services

    with services.connect():
        raise NotImplementedError
