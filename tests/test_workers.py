import threading

import pytest
import torch

from sgccca.workers import ahead, in_parallel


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
