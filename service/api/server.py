"""The life of `wmdp serve`: listen, warm up, work, and drain on a signal."""

import gc
import logging
import socket
import sys
import threading
from contextlib import closing

import uvicorn

from service import logs
from service.api.access import is_loopback
from service.api.app import create_app
from service.api.context import Context
from service.jobs import backend, shutdown, worker
from service.jobs.compiling import compiling_the_rest
from service.settings import Settings
from service.store import api_keys
from service.store.database import Database
from wmdp_engine.trusted.errors import ProblemError

logger = logging.getLogger(__name__)

# How long a worker's thread may keep a request waiting for the interpreter. The default is 5 ms.
_SWITCH_SECONDS = 0.0005


def serve(settings: Settings) -> None:
    logs.configure(settings.log_level)
    sys.setswitchinterval(_SWITCH_SECONDS)
    stop = shutdown.on_signal(settings)
    with (
        backend.opened(settings) as opened,
        _listen(settings, opened.database) as listener,
        closing((context := Context(opened)).children),
    ):
        server = _server(context)
        thread = threading.Thread(target=_run, args=(server, listener, stop), name="http")
        thread.start()
        try:
            logger.info("loading the engine")
            context.children.warm()
            with (
                worker.working(opened)
                if settings.concurrency
                else compiling_the_rest(context.children)
            ):
                gc.freeze()  # or each full collection would stall requests to walk the modules
                context.ready = True
                logger.info("ready", extra={"url": _url(listener)})
                stop.wait()
                context.stopping = server.should_exit = True
        finally:
            server.should_exit = True
            thread.join()


def _listen(settings: Settings, database: Database) -> socket.socket:
    host, port = settings.host, settings.port
    with database.read() as connection:
        if not is_loopback(host) and not api_keys.every(connection):
            raise ProblemError(
                f"with no API keys the service listens on loopback only, not on {host}; "
                "first run `wmdp keys create NAME --scope admin`"
            )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise ProblemError(
            f"cannot listen on {host}:{port}: {error.strerror}; choose another --host or --port"
        ) from None


def _server(context: Context) -> uvicorn.Server:
    app = create_app()
    app.state.context = context
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=max(context.settings.drain_seconds, 2),
    )
    return uvicorn.Server(config)


def _run(server: uvicorn.Server, listener: socket.socket, stop: threading.Event) -> None:
    try:
        server.run([listener])
    finally:
        stop.set()


def _url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
