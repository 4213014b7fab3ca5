"""Alembic's entry point. `schema.upgrade` hands it a connection that is already in a transaction."""

from alembic import context

from brakeline.ledger.schema import REVISION

context.configure(connection=context.config.attributes["connection"], version_table=REVISION.name)
context.run_migrations()
