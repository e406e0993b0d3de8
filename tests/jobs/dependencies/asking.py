"""Asks a question of the workers that already run, which is quicker than a command."""

from contextlib import closing

from worker.db.connection import Database
from worker.questions import ask


def answered(pipeline, question):
    with closing(Database(pipeline.settings)) as database:

        def run(queue):
            with database.transaction() as tx:
                job = queue(tx, None)
            pipeline.wait_until_idle()
            return pipeline.value("SELECT error FROM ingest.jobs WHERE id = %s", job)

        asked = ask.ask(database, question, run)
    assert asked.problem is None
    return asked.answer
