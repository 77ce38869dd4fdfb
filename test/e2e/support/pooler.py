"""A private PgBouncer in transaction mode, in front of one database."""

import os
import tempfile
from pathlib import Path

from .processes import Process, free_port

SETTINGS = """
[databases]
{database} = host={host} port={server_port} user={user} password='{password}'
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = {size}
ignore_startup_parameters = options
"""


class Pooler:
    def __init__(self, db, size):
        self.port = free_port()
        self._folder = tempfile.TemporaryDirectory()
        info = db.connection.info
        settings = Path(self._folder.name, "pgbouncer.ini")
        settings.write_text(SETTINGS.format(
            database=db.name, host=info.host, server_port=info.port, user=info.user,
            password=info.password or "none", port=self.port, size=size))
        as_user = ["-u", "nobody"] if os.geteuid() == 0 else []
        self._process = Process("pgbouncer", *as_user, settings)
        self._process.wait_for_line(lambda line: "process up" in line)

    def close(self):
        self._process.stop()
        self._folder.cleanup()
