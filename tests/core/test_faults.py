"""A scorer in a busy service."""

import asyncio
import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from featuregap_rag import Scorer
from tests.support import PASSAGE, QUESTION, RIGHT, counting_passes, labelled_rows, tiny_model, tiny_tokenizer

ROWS = [(row["question"], row["context"], row["answer"]) for row in labelled_rows(12)]


@pytest.fixture
def model():
    return tiny_model()


@pytest.fixture
def own(model):
    return Scorer.load(model, tokenizer=tiny_tokenizer())


def assert_clean(scorer, model):
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())
    assert scorer.score(QUESTION, PASSAGE, RIGHT).status == "scored"


def test_threads_get_what_they_would_get_alone_and_share_batches(own):
    calls = [lambda row=row: own.score(*row) for row in ROWS]
    calls += [lambda row=row: own.answer(*row[:2], max_new_tokens=8, temperature=1.0, seed=3) for row in ROWS]
    calls += [lambda row=row: [*own.stream(*row[:2], max_new_tokens=8)][-1] for row in ROWS[:4]]
    alone, threads = [call() for call in calls], threading.active_count()
    with counting_passes(own) as passes, ThreadPoolExecutor(len(calls)) as pool:
        together = list(pool.map(lambda call: call(), calls))
    assert [each.answer for each in together] == [each.answer for each in alone]
    assert [each.uncertainty for each in together] == pytest.approx([each.uncertainty for each in alone], abs=1e-4)
    assert max(rows for rows, _ in passes) > 1 and threading.active_count() == threads


async def test_a_cancelled_task_or_stream_leaves_nothing(own, model):
    stream = own.stream(QUESTION, PASSAGE)
    next(stream)
    assert_clean(own, model)  # even while it is only paused
    stream.close()
    tasks = [asyncio.create_task(own.aanswer(*row[:2], max_new_tokens=20)) for row in ROWS[:4]]
    await asyncio.sleep(0)
    tasks[0].cancel()
    assert [(await task).status for task in tasks[1:]] == ["scored"] * 3
    assert_clean(own, model)


def test_a_batch_that_does_not_fit_is_split(own, model):
    expected = [each.uncertainty for each in own.score_batch(ROWS)]

    def run_out(_module, inputs):
        if len(inputs[0]) > 2:
            raise torch.OutOfMemoryError("out of memory")

    with model.model.layers[2].register_forward_pre_hook(run_out):
        assert [each.uncertainty for each in own.score_batch(ROWS)] == pytest.approx(expected, abs=1e-4)
    assert_clean(own, model)


@pytest.mark.parametrize("fault", [RuntimeError("the kernel broke"), MemoryError("the kernel broke")])
def test_an_exception_becomes_a_status(own, model, fault):
    def fail(*_):
        raise fault

    with model.model.layers[1].register_forward_pre_hook(fail):
        scores = [own.answer(QUESTION, PASSAGE), own.score(*ROWS[0]), *own.stream(QUESTION, PASSAGE)]
    assert all(each.status == "error" and "the kernel broke" in each.detail for each in scores)
    assert_clean(own, model)


def test_an_interrupt_frees_the_model(own, model):
    def interrupt(*_):
        raise KeyboardInterrupt

    with model.model.layers[1].register_forward_pre_hook(interrupt), pytest.raises(KeyboardInterrupt):
        own.answer(QUESTION, PASSAGE)
    assert_clean(own, model)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_states_that_are_not_finite_give_an_error_for_that_row_alone(own, model):
    (poison,) = tiny_tokenizer()("~", add_special_tokens=False)["input_ids"]
    model.get_input_embeddings().weight.data[poison] = torch.inf
    bad, good = own.score_batch([(QUESTION, f"~ {PASSAGE}", RIGHT), (QUESTION, PASSAGE, RIGHT)])
    assert (bad.status, good.status) == ("error", "scored") and "not finite" in bad.detail


def test_calls_leave_no_objects_behind(own):
    """`benchmarks.memory` does the same for 10,000 calls, by the process's size."""

    def blocks_after(calls):
        for number in range(calls):
            own.score(QUESTION, f"{PASSAGE} {number}", RIGHT)
        gc.collect()
        return sys.getallocatedblocks()

    settled = blocks_after(150)
    assert blocks_after(300) - settled < 300
