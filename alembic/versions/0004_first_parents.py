"""Children are found through the commits' own first parents, so only merges need more rows"""

from pathlib import Path

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    folder = Path(__file__).with_name(revision)
    for script in (*sorted(folder.glob("*.sql")), *sorted(folder.glob("sql/*.sql"))):
        op.get_bind().exec_driver_sql(
            script.read_text(encoding="utf-8"), execution_options={"no_parameters": True}
        )
