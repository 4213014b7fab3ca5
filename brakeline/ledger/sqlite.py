"""Connections to the embedded ledger."""

import sqlite3
from pathlib import Path

from sqlalchemy import URL, Engine, create_engine, event

from brakeline.errors import InvalidInput


def engine(path: Path) -> Engine:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidInput(f"cannot use {path.parent} as BRAKELINE_HOME: {error.strerror}") from None
    made = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": 30, "isolation_level": None},  # each transaction says how it begins
        hide_parameters=True,
    )

    @event.listens_for(made, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA synchronous = FULL")  # a submitted job outlives a power cut

    return made
