import threading

from routegen.runtime.threads import Background, stop_if_abandoned


def test_a_background_job_gives_its_result_or_its_error():
    ended = threading.Semaphore(0)
    good, bad = Background(lambda: 7, ended.release), Background(lambda: 1 / 0, ended.release)
    assert ended.acquire(timeout=30) and ended.acquire(timeout=30)
    assert good.outcome.result() == 7 and isinstance(bad.outcome.exception(), ZeroDivisionError)


def test_an_abandoned_background_job_ends_without_a_word():
    go_on, started, ends, threads = threading.Event(), threading.Event(), [], []

    def job():
        threads.append(threading.current_thread())
        started.set()
        go_on.wait(30)
        stop_if_abandoned()

    background = Background(job, lambda: ends.append(1))
    assert started.wait(30)
    background.abandon()
    go_on.set()
    threads[0].join(30)
    assert not threads[0].is_alive() and not ends and not background.outcome.done()
