"""A process that trains the runs it reads from standard input, and ends when that closes.

Its parent's death closes standard input, however it dies, so no worker is ever left behind.
"""

import json
import os
import pickle
import threading
import time
import traceback
from queue import SimpleQueue
from typing import Any

from filelock import Timeout

from freqdg_core.errors import FreqdgError


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # a stray print must not garble the answers
    jobs: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        for line in os.fdopen(os.dup(0)):
            jobs.put(bytes.fromhex(line))
        os._exit(0)

    def answer(kind: str, value: Any = None) -> None:
        print(json.dumps([kind, value]), file=answers, flush=True)

    threading.Thread(target=listen, daemon=True).start()
    from freqdg_core.training.hardware import tidy_up, tune_process

    tune_process()
    store = pickle.loads(jobs.get())  # from our parent, through a private pipe
    while True:
        run = pickle.loads(jobs.get())
        try:
            with store.lock(run).acquire(timeout=0):
                store.complete(run, lambda step: answer("step", step))
            answer("done")
        except Timeout:
            time.sleep(0.5)
            answer("busy")
        except (FreqdgError, OSError) as error:
            answer("failed", str(error))
        except Exception:
            answer("failed", traceback.format_exc())
        tidy_up()


if __name__ == "__main__":
    main()
