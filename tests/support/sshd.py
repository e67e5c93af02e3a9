"""Real ssh hosts on loopback, each with its own home, project folder and tmux server."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

from .lab import SYSTEM_PATH, wait_until


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Fleet:
    """The lab's `ssh` is the real one, with a config file that knows only these hosts."""

    def __init__(self, lab):
        self.lab, self.hosts = lab, {}
        self.folder = lab.directory.parent / "ssh"
        self.folder.mkdir()
        for key in ("host_key", "user_key"):
            lab.call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / key)
        lab.program("ssh", f'exec {shutil.which("ssh")} -F {self.folder}/config "$@"')
        if os.getuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)

    def add(self, name, **options):
        self.hosts[name] = Host(self, name, **options)
        self.write_config()
        return self.hosts[name]

    def write_config(self):
        """Any other name goes to a command that fails, and never to the network."""
        public = (self.folder / "host_key.pub").read_text()
        trusted = [host for host in self.hosts.values() if host.is_trusted]
        (self.folder / "known").write_text(
            "".join(f"[127.0.0.1]:{h.port} {public}" for h in trusted)
        )
        entries = [
            f"Host {host.name}\n HostName 127.0.0.1\n Port {host.port}\n {host.client_line}\n"
            for host in self.hosts.values()
        ]
        entries.append(
            f"Host *\n ProxyCommand false\n IdentityFile {self.folder}/user_key\n"
            f" IdentitiesOnly yes\n UserKnownHostsFile {self.folder}/known\n"
            " GlobalKnownHostsFile /dev/null\n UpdateHostKeys no\n"
            " KexAlgorithms curve25519-sha256\n"
        )
        (self.folder / "config").write_text("".join(entries))

    def hosts_file(self, **settings):
        """Each host has its own project folder, unless its settings say otherwise."""
        lines = [
            f"{name}: { ({'directory': str(self.hosts[name].directory), **own})!r}\n"
            for name, own in (settings or {name: {} for name in self.hosts}).items()
        ]
        (self.lab.home / "hosts.yaml").write_text("".join(lines))
        return str(self.lab.home / "hosts.yaml")

    def close(self):
        for host in self.hosts.values():
            host.cut_off()


class Host:
    def __init__(self, fleet, name, delay=0, project="project"):
        self.name, self.port, self._fleet = name, free_port(), fleet
        self.is_trusted, self.client_line = True, "ProxyCommand none"
        self.home = fleet.folder / name
        self.directory = self.home / project
        self.home.mkdir()
        private = Path(fleet.lab.env["TMPDIR"])
        (private / name).mkdir()
        self.env = {
            "HOME": str(self.home),
            "TMUX_TMPDIR": str(private / name),
            "TMPDIR": str(private),  # by which the lab finds what to end
            "GEN_SWEEP_HOST": f"{name}.lab",
            "LANG": "C.UTF-8",
        }
        self.login(f"echo Welcome to {name}; sleep {delay}")
        settings = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "HostKey": fleet.folder / "host_key",
            "AuthorizedKeysFile": fleet.folder / "user_key.pub",
            "PidFile": "none",
            "StrictModes": "no",
            "UsePAM": "no",
            "PermitUserRC": "no",
            "PasswordAuthentication": "no",
            "SetEnv": " ".join(f"{key}={value}" for key, value in self.env.items()),
            "ForceCommand": f'. {self.home}/login; eval "$SSH_ORIGINAL_COMMAND"',
        }
        lines = (f"{key} {value}\n" for key, value in settings.items())
        (self.home / "sshd_config").write_text("".join(lines))
        self.reconnect()

    def login(self, script):
        """What runs before each command. rsync allows no greeting, as on any host."""
        quiet = f'case "$SSH_ORIGINAL_COMMAND" in *rsync*) {{ {script}; }} >&2;; *) {script};; esac'
        (self.home / "login").write_text(f"{quiet}\n")

    def reconnect(self):
        sshd = shutil.which("sshd", path=SYSTEM_PATH)
        command = [sshd, "-D", "-f", self.home / "sshd_config", "-E", self.home / "sshd.log"]
        self._server = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        wait_until(lambda: is_listening(self.port))

    def cut_off(self):
        """Its jobs go on."""
        self._server.terminate()
        self._server.wait()

    def call(self, *command, **options):
        """As if typed there."""
        inside = ["sh", "-c", 'cd "$0" && exec "$@"', self.directory, *command]
        return self._fleet.lab.call(*inside, env=self.env, **options)

    def starts(self):
        paths = self.directory.glob("runs/*/*/starts.jsonl")
        return sorted(path.parent.name for path in paths for _ in path.read_text().splitlines())
