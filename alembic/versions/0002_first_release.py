"""The tables of the first release"""

from alembic import op

from worker.db.schema import run_scripts

revision = "0002"
down_revision = None


def upgrade() -> None:
    run_scripts(op.get_bind(), revision)
