"""A throwaway PostgreSQL server and a pooler for it, from the machine's own binaries."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path


def find_binaries():
    on_path = shutil.which("initdb")
    folders = [Path(on_path).resolve().parent] if on_path else []
    folders += sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return next((folder for folder in folders if (folder / "postgres").exists()), None)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def _unprivileged(folder):
    """Neither program runs as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Server:
    def __init__(self, *settings):
        self.binaries = find_binaries()
        self.folder = Path(tempfile.mkdtemp(prefix="ledger-pg-"))
        self.port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self._settings = ("listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=200", *settings)
        self._user = _unprivileged(self.folder)
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")

    def _run(self, program, *arguments, check=True):
        command = [self.binaries / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, check=check, stdout=subprocess.DEVNULL, cwd=self.folder, **self._user)

    def start(self):
        options = " ".join(f"-c {setting}" for setting in (f"port={self.port}", *self._settings))
        self._run("pg_ctl", "-w", "-l", self.folder / "log", "-o", options, "start")

    def stop(self, check=True):
        """As in a crash: with no checkpoint and no goodbye."""
        self._run("pg_ctl", "-w", "-m", "immediate", "stop", check=check)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(check=False)
        shutil.rmtree(self.folder)


class PgBouncer:
    """It never resets a server's session, so whatever one client leaves there, the next one finds."""

    def __init__(self, server_port, mode, *, size=1, users=("postgres",)):
        self.folder = Path(tempfile.mkdtemp(prefix="ledger-pool-"))
        self.port, self._server_port = free_port(), server_port
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "trust",
            "auth_file": "users",
            "pool_mode": mode,
            "default_pool_size": size,
            "server_reset_query": "",
            "server_login_retry": 1,
        }
        lines = ["[databases]", f"* = host=127.0.0.1 port={server_port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        (self.folder / "pool.ini").write_text("\n".join([*lines, ""]))
        (self.folder / "users").write_text("".join(f'"{user}" ""\n' for user in users))

    def route(self, url):
        return url.replace(f":{self._server_port}/", f":{self.port}/")

    def __enter__(self):
        command = [find_pgbouncer(), "-q", "pool.ini"]
        self._process = subprocess.Popen(command, cwd=self.folder, **_unprivileged(self.folder))
        while self._process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return self
            time.sleep(0.01)
        raise RuntimeError("PgBouncer did not start")

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self.folder)
