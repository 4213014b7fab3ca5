"""Runs a duty again and again, in a thread that no error ends."""

import logging
import threading
from collections.abc import Callable

log = logging.getLogger(__name__)


def repeat(name: str, action: Callable[[], None], pause: float, until: threading.Event) -> threading.Thread:
    def loop() -> None:
        trouble = None
        while not until.is_set():
            try:
                action()
                if trouble is not None and not until.is_set():
                    log.info("the %s is working again", name)
                trouble = None
            except Exception as error:
                if type(error) is not trouble:  # a lasting fault is logged once
                    log.warning("the %s is held up: %s", name, error)
                    log.debug("its traceback", exc_info=True)
                trouble = type(error)
            until.wait(pause if trouble is None else max(pause, 0.5))

    thread = threading.Thread(target=loop, name=name, daemon=True)
    thread.start()
    return thread
