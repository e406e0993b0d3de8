import click


@click.command()
def show() -> None:
    from worker import services

    with services.connect():
        raise NotImplementedError
