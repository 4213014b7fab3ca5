"""Counts the words of several files, one child job a file: `python word_count.py FILE...`."""

import sys
from pathlib import Path

import brakeline

count = brakeline.Pipeline("count")
count_file = brakeline.Pipeline("count-file", backoff=1)


@count.phase
def spread(ctx: brakeline.Context, paths: list[str]) -> brakeline.FanOut:
    return brakeline.FanOut(count_file, paths, partial=True)


@count.phase
def add_up(ctx: brakeline.Context, counts: list[int | None]) -> dict:
    return {"words": sum(filter(None, counts)), "unread": list(ctx.failures.values())}


@count_file.phase(timeout=30)
def read(ctx: brakeline.Context, path: str) -> int:
    if not Path(path).is_file():
        raise brakeline.Refuse(f"{path} is not a file")  # trying again would not help
    return len(Path(path).read_bytes().split())


if __name__ == "__main__":
    print(brakeline.run(count, sys.argv[1:]).result)
