"""Creates or upgrades the bot's tables and DBOS's job tables."""

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from dbos import DBOS
from sqlalchemy.exc import DBAPIError

from bot.core.errors import StartupError
from bot.store.database import Database

POSTGRESQL_HINT = "Check LOCALIZER_DATABASE_URL, and that the server is running."
_SQLITE_HINT = "Check the disk's space and permissions, or restore a backup."
_MIGRATION_LOCK = 0x10CA1


def migrate_database(url: str, revision: str = "head") -> Database:
    """Upgrade the database at `url` to `revision`. Concurrent calls are serialized."""
    database, config = Database(url), Config()
    config.set_main_option("script_location", "bot.store:migrations")
    try:
        with database.engine.connect() as connection:
            if database.is_sqlite:
                # With a write-ahead log, the workers' polling never blocks the receiver.
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                # Python's sqlite3 opens no transaction for DDL: a killed upgrade would half apply.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            config.attributes["connection"] = connection
            command.upgrade(config, revision)
            connection.commit()
        DBOS.migrate(url)
    except CommandError as error:
        message = f"{database.name} is from a newer release ({error}). Upgrade Localizer."
        raise StartupError(message) from error
    except DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        hint = _SQLITE_HINT if database.is_sqlite else POSTGRESQL_HINT
        raise StartupError(f"Cannot use the database {database.name} ({cause}). {hint}") from error
    return database
