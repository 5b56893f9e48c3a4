"""Running a study's runs on this machine's cores."""

import threading
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, as_completed

from taylorpg.settings import Settings
from taylorpg.storage.study import StudyFolder
from taylorpg.study.job import Job
from taylorpg.system.limits import usable_cores

Endings = Generator[tuple[str, str], None, None]
"""Each run's key as it ends, with why it failed or with nothing."""


def run_locally(folder: StudyFolder, pending: dict[str, Settings], jobs: int) -> Endings:
    """Closing the generator has every running job save and exit."""
    jobs = min(jobs, len(pending))
    everyone = [Job(cores=max(1, usable_cores() // jobs)) for _ in range(jobs)]
    idle, lock, stopping = list(everyone), threading.Lock(), threading.Event()

    def run(key: str) -> tuple[str, str]:
        with lock:
            if stopping.is_set():
                return key, "stopped"
            job = idle.pop()
            job.start(folder.run(key), pending[key])
        error = job.wait()
        with lock:
            idle.append(job)
        return key, error

    with ThreadPoolExecutor(jobs) as threads:
        try:
            for future in as_completed([threads.submit(run, key) for key in pending]):
                yield future.result()
        finally:
            with lock:
                stopping.set()
                for job in everyone:
                    job.stop()
            try:
                threads.shutdown()
            finally:
                # Any that are not idle have met a second Ctrl-C.
                for job in everyone:
                    (job.close if job in idle else job.kill)()
