"""The program that every child process runs. It answers pickled calls until it is sent None."""

import contextlib
import os
import pickle
import traceback
from typing import Any

from taylorpg.errors import RunError, TaylorPGError, describe_exception
from taylorpg.system.processes import collect_garbage_rarely


def _answer(service: Any, method: str, arguments: tuple[Any, ...]) -> Any:
    try:
        return getattr(service, method)(*arguments)
    except Exception as error:
        # A fresh error, since what this one holds may not survive pickling.
        failure = type(error)(str(error)) if isinstance(error, TaylorPGError) else RunError(describe_exception(error))
        failure.add_note(f"In a child process:\n{traceback.format_exc()}")
        return failure


def main() -> None:
    collect_garbage_rarely()
    # Moved to where a task that reads its input or prints cannot touch them.
    calls, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    with contextlib.suppress(EOFError), contextlib.closing(pickle.load(calls)()) as service:
        for method, arguments in iter(lambda: pickle.load(calls), None):
            with contextlib.suppress(BrokenPipeError):
                pickle.dump(_answer(service, method, arguments), replies, pickle.HIGHEST_PROTOCOL)
                replies.flush()
    # A thread that the task left running would hold up an ordinary exit.
    os._exit(0)


if __name__ == "__main__":
    main()
