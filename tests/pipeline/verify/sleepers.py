"""Processes for a step to leave behind, known by the odd time that they sleep."""

import secrets
from contextlib import suppress

import psutil


def new_marker():
    return f"300.{secrets.randbelow(10**9)}"


def alive(marker):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cmdline() == ["sleep", marker]:
                found.append(process)
    return found


def escapes(marker):
    """Starts a child, and a daemon that has left its parent, session and environment."""
    daemon = f"setsid env -i sh -c 'trap \"\" TERM; : > up; exec sleep {marker}'"
    return f"sleep {marker} & ({daemon} &); until [ -e up ]; do sleep 0.01; done"
