"""The tables of the second release, a script for each topic; then its views and functions"""

from pathlib import Path

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    folder = Path(__file__).with_name(revision)
    for script in (*sorted(folder.glob("*.sql")), *sorted(folder.glob("sql/*.sql"))):
        op.get_bind().exec_driver_sql(
            script.read_text(encoding="utf-8"), execution_options={"no_parameters": True}
        )
