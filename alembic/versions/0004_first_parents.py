"""Children are found through the commits' own first parents, so only merges need more rows"""

from alembic import op

from worker.db.schema import run_scripts

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    run_scripts(op.get_bind(), revision)
