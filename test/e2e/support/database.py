"""Connections to the staged server, which libpq finds through its variables."""

import psycopg2


class Database:
    """An autocommit connection. Parameters are psycopg2's: %s, or %(name)s with keywords."""

    def __init__(self, name, **settings):
        self.name = name
        self.connection = psycopg2.connect(
            **{"dbname": name, "options": "-c search_path=public,smarttrace", **settings}
        )
        self.connection.autocommit = True
        self.connection.notices = []
        self._others = []

    def connect(self, **settings):
        """Another connection to this database, closed with this one."""
        self._others.append(Database(self.name, **settings))
        return self._others[-1]

    def close(self):
        for other in self._others:
            other.close()
        self.connection.close()

    @property
    def notices(self):
        """The notices and warnings of the latest statement, as the client prints them."""
        return list(self.connection.notices)

    def execute(self, sql, *parameters, **named):
        self.connection.notices.clear()
        cursor = self.connection.cursor()
        cursor.execute(sql, parameters or named or None)
        return cursor

    def rows(self, sql, *parameters, **named):
        return self.execute(sql, *parameters, **named).fetchall()

    def column(self, sql, *parameters, **named):
        return [value for (value,) in self.rows(sql, *parameters, **named)]

    def value(self, sql, *parameters, **named):
        (value,) = self.column(sql, *parameters, **named)
        return value

    def record(self, sql, *parameters, **named):
        """The only row, by column name."""
        cursor = self.execute(sql, *parameters, **named)
        (row,) = cursor.fetchall()
        return {column.name: value for column, value in zip(cursor.description, row)}

    def copy(self, sql, file):
        """Runs COPY ... FROM STDIN or TO STDOUT."""
        self.connection.cursor().copy_expert(sql, file, size=1 << 20)
