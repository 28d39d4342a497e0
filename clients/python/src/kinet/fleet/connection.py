"""Reaches Temporal, or starts its development server."""

import asyncio
import shutil
import socket
import subprocess
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from temporalio.client import Client
from temporalio.envconfig import ClientConfig

from .job import FleetError

DEFAULT_ADDRESS = "127.0.0.1:7233"
START_SECONDS = 60
# Runs its arguments until they exit or its input closes, which it does however we die.
WHILE_WE_LIVE = 'exec 3<&0; "$@" & server=$!; (read -r _ <&3; kill "$server") & wait "$server"'


async def connect(address: str | None, namespace: str | None) -> Client:
    """TLS and an API key come from Temporal's own variables and config file."""
    config = ClientConfig.load_client_connect_config()
    config["target_host"] = address or config.get("target_host") or DEFAULT_ADDRESS
    config["namespace"] = namespace or config.get("namespace") or "default"
    try:
        return await Client.connect(**config)
    except (RuntimeError, ValueError) as cause:
        raise FleetError(
            f"Temporal does not answer at {config['target_host']}. "
            f"Name your server with --address, or start one with --dev. ({cause})"
        ) from cause


@asynccontextmanager
async def development_server(address: str, namespace: str | None) -> AsyncIterator[Client]:
    """It has no login, so it listens only on loopback. Port 0 is any free one."""
    program = shutil.which("temporal")
    if program is None:
        raise FleetError("--dev needs the `temporal` command. Install the Temporal CLI, and put it on PATH.")
    port, namespace = _free_port(address), namespace or "default"
    server = [program, "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}", f"-n={namespace}"]
    with tempfile.TemporaryFile() as said:
        # In a session of its own it outlasts a Ctrl-C, and can pass on the cancels.
        process = await asyncio.create_subprocess_exec(
            *["sh", "-c", WHILE_WE_LIVE, "sh", *server],
            stdin=subprocess.PIPE,
            stdout=said,
            stderr=said,
            start_new_session=True,
        )
        assert process.stdin
        try:
            client = await _once_ready(process, port, namespace)
            if client is None:
                said.seek(0)
                raise FleetError(f"Temporal's server did not start: {said.read().decode(errors='replace')[-2000:]}")
            yield client
        finally:
            process.stdin.close()
            await process.wait()


async def _once_ready(process: asyncio.subprocess.Process, port: int, namespace: str) -> Client | None:
    deadline = asyncio.get_running_loop().time() + START_SECONDS
    while process.returncode is None and asyncio.get_running_loop().time() < deadline:
        with suppress(RuntimeError):
            return await Client.connect(f"127.0.0.1:{port}", namespace=namespace)
        await asyncio.sleep(0.1)
    return None


def _free_port(address: str) -> int:
    host, _, port = address.rpartition(":")
    if host not in ("127.0.0.1", "localhost") or not port.isdecimal() or int(port) > 65535:
        raise FleetError(f"--dev serves only this machine. Give an --address such as {DEFAULT_ADDRESS}.")
    try:
        with socket.create_server(("127.0.0.1", int(port))) as probe:
            return int(probe.getsockname()[1])
    except OSError as cause:
        problem = f"--dev cannot listen at {address}. If Temporal runs there, leave --dev out. Else give --address."
        raise FleetError(problem) from cause
