"""The tables of the third release, a script for each topic"""

from alembic import op

from worker.db.schema import run_scripts

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    run_scripts(op.get_bind(), revision)
