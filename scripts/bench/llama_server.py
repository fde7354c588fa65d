"""The `llama-server` of llama.cpp or ik_llama.cpp on the loopback interface, and its client."""

import contextlib
import http.client
import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Request = dict[str, Any]


class PeerError(Exception):
    pass


class Program:
    """One of the two servers, and the flags in which they differ."""

    def __init__(self, path: Path) -> None:
        def printed(flag: str) -> str:
            done = subprocess.run([path, flag], capture_output=True, text=True, check=False)
            return done.stdout + done.stderr

        self.path = path
        self.is_fork = "--run-time-repack" in printed("--help")
        self.name = "ik_llama.cpp" if self.is_fork else "llama.cpp"
        self.version = [self.name, *printed("--version").strip().splitlines()[-2:]]

    def device_flags(self, device: str) -> list[str]:
        """`device` is named as airgauge names it."""
        if self.is_fork and device == "cpu":
            return ["-ngl", "0"]
        named = {"cpu": "none", "metal": "MTL0"}.get(device, device)
        return ["-dev", named.replace("cuda:", "CUDA").replace("vulkan:", "Vulkan")]

    def fixed_flags(self) -> list[str]:
        # The fork would write the prompts into a log in the current folder.
        return ["--log-disable"] if self.is_fork else ["-fit", "off"]

    def own_choices(self) -> list[list[str]]:
        """The settings to search that only this program has, each with the likeliest value first."""
        if self.is_fork:
            return [["-rtr", ""], ["", "-ctk q8_0 -ctv q8_0", "-ctk q8_0"]]
        return [["-no-kvu", "-kvu"], ["", "--backend-sampling"]]


class Server:
    def __init__(self, port: int) -> None:
        self.port = port

    def call(self, path: str, body: Request | None = None) -> Any:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
            response = connection.getresponse()
            text = response.read().decode(errors="replace")
        if response.status != 200:
            raise PeerError(f"{path} answered {response.status}: {text[:300]!r}")
        return json.loads(text)

    def complete(self, requests: list[Request], at_once: int) -> tuple[float, list[Any]]:
        """The seconds that they took, and the timings of every answer."""
        began = time.perf_counter()
        with ThreadPoolExecutor(at_once) as pool:
            replies = list(pool.map(lambda request: self.call("/completion", request), requests))
        seconds = time.perf_counter() - began
        lists = (reply if isinstance(reply, list) else [reply] for reply in replies)
        return seconds, [answer["timings"] for answers in lists for answer in answers]


@contextlib.contextmanager
def serving(command: list[str]) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        server = Server(probe.getsockname()[1])
    address = ["--host", "127.0.0.1", "--port", str(server.port)]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command + address, stdout=log, stderr=log) as process,
    ):
        try:
            while process.poll() is None:
                with contextlib.suppress(OSError, PeerError):
                    server.call("/health")
                    break
                time.sleep(0.1)
            else:
                log.seek(0)
                raise PeerError(f"it did not start: {log.read()[-300:]!r}")
            yield server
        except OSError as error:
            raise PeerError(f"it stopped answering: {error}") from error
        finally:
            process.kill()
