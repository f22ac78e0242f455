"""Taking a server back in time."""

import os
import shutil


class Backup:
    """A copy of a server's files, put back while it is down."""

    def __init__(self, stack, server):
        self._stack, self._server = stack, server
        self._home = (stack.directory / server).resolve()
        self._copy = stack.directory / f"{server}-backup"
        if server == "redis":  # whose append-only file can be cut anywhere
            shutil.copytree(self._home, self._copy)
        else:
            self._while_down(lambda: shutil.copytree(self._home, self._copy))

    def restore(self, part=""):
        def put_back():
            owner = self._home.stat()
            shutil.rmtree(self._home / part)
            shutil.copytree(self._copy / part, self._home / part)
            for path in (self._home, *self._home.rglob("*")):
                os.chown(path, owner.st_uid, owner.st_gid)

        self._while_down(put_back)

    def _while_down(self, work):
        self._stack.stop(self._server)
        work()
        self._stack.start(self._server)
