import subprocess
import sys
import threading

import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from sgccca.utils.workers import ahead, in_parallel, one_blas_thread


def test_results_keep_their_order_and_torch_gets_its_threads_back():
    torch.set_num_threads(2)
    try:
        found = list(in_parallel(lambda task: (task, torch.get_num_threads()), range(20)))
        assert (found, torch.get_num_threads()) == ([(task, 1) for task in range(20)], 2)
    finally:
        torch.set_num_threads(1)


def test_one_result_is_made_ahead_and_its_error_waits_for_its_turn():
    second_begun = threading.Event()

    def results():
        yield None
        second_begun.set()
        raise KeyError

    stream = ahead(results())
    assert next(stream) is None
    assert second_begun.wait(30)
    with pytest.raises(KeyError):
        next(stream)


def test_calls_that_overlap_give_torch_its_threads_back():
    torch.set_num_threads(2)
    try:
        first, second = in_parallel(abs, range(9)), in_parallel(abs, range(9))
        assert (next(first), next(second), sum(first), sum(second)) == (0, 0, 36, 36)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)


def test_blas_has_one_thread_until_the_last_of_two_overlapping_calls_ends():
    def threads():
        return {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert 1 in threads()
        second.__exit__(None, None, None)
        assert threads() == {2}


def test_work_goes_on_in_a_thread_that_outlives_the_main_one():
    script = """
import threading
from sgccca.utils.workers import ahead, in_parallel
def serve():
    threading.main_thread().join()
    print(list(in_parallel(abs, ahead([-1, -2, -3]))))
threading.Thread(target=serve).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[1, 2, 3]\n"
