"""A network link to a loopback server, which a test can cut. Run as: python -m tests.support.link PORT TO."""

import asyncio
import re
import sys
from contextlib import suppress

from tests.support.processes import Process, free_port


class Link(Process):
    """Frozen, it swallows whatever is sent, as a network that has lost its route does."""

    def __init__(self, site, url):
        port, to = free_port(), re.search(r":(\d+)/", url)[1]
        self.url = url.replace(f":{to}/", f":{port}/")
        command = [sys.executable, "-m", __name__, str(port), to]
        super().__init__("link", command, site.folder / f"link{port}.log", "listening")
        site.adopt(self).ready()

    def cut(self):
        self.kill("SIGSTOP")

    def mend(self):
        self.kill("SIGCONT")


async def _copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
    writer.close()


async def _serve(port, to):
    async def join(reader, writer):
        their_reader, their_writer = await asyncio.open_connection("127.0.0.1", to)
        await asyncio.gather(_copy(reader, their_writer), _copy(their_reader, writer))

    server = await asyncio.start_server(join, "127.0.0.1", port)
    print("listening", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(*map(int, sys.argv[1:])))
