"""The module in which Django looks for a backend."""

from typing import Any

from django.db.backends.base.base import NO_DB_ALIAS
from django.db.backends.postgresql import base

from bootstrap_api.server.postgres.pool import Pool


class DatabaseWrapper(base.DatabaseWrapper):
    def _configure_connection(self, connection: Any) -> bool:
        """Only reads and writes by key are prepared, and planning one takes longer than running it."""
        connection.execute("SET plan_cache_mode = force_generic_plan")
        return bool(super()._configure_connection(connection))  # type: ignore[misc]

    @property
    def pool(self: Any) -> Any:
        """Django has no setting for the pool's class."""
        if self.alias != NO_DB_ALIAS and self.alias not in self._connection_pools:
            pool = Pool(
                kwargs={**self.get_connection_params(), "autocommit": True},
                configure=self._configure_connection,
                **self.settings_dict["OPTIONS"]["pool"],
            )
            self._connection_pools.setdefault(self.alias, pool)  # of two threads, the first wins
        return self._connection_pools.get(self.alias)
