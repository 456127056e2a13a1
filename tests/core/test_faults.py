"""A scorer in a busy service."""

import asyncio
import gc
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from featuregap_rag import Scorer
from tests.support import (
    PASSAGE,
    QUESTION,
    RIGHT,
    counting_passes,
    held_at_first_pass,
    labelled_rows,
    tiny_model,
    tiny_tokenizer,
    tokens_in,
    wait_until,
    wait_until_idle,
)

ROWS = [(row["question"], row["context"], row["answer"]) for row in labelled_rows(12)]
LONG = (QUESTION, [f"{number}. {PASSAGE}" for number in range(80)], RIGHT)
(POISON,) = tiny_tokenizer()("~", add_special_tokens=False)["input_ids"]


@pytest.fixture
def model():
    return tiny_model(max_position_embeddings=4096, eos_token_id=None)


@pytest.fixture
def own(model):
    return Scorer.load(model, tokenizer=tiny_tokenizer(), cache_bytes=0)


def assert_clean(scorer, model):
    wait_until_idle(scorer)
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())
    assert scorer.score(QUESTION, PASSAGE, RIGHT).status == "scored"


def uncertainties(scores):
    return [each.uncertainty for each in scores]


async def last_of(events):
    return [event async for event in events][-1]


def test_threads_get_what_they_would_get_alone(own):
    calls = [lambda row=row: own.score(*row) for row in [LONG, *ROWS]]
    calls += [lambda row=row: own.answer(*row[:2], max_new_tokens=8, temperature=1.0, seed=3) for row in ROWS]
    calls += [lambda row=row: [*own.stream(*row[:2], max_new_tokens=8)][-1] for row in ROWS[:4]]
    threads, alone = set(threading.enumerate()), [call() for call in calls]
    with ThreadPoolExecutor(len(calls)) as pool:
        together = list(pool.map(lambda call: call(), calls))
    assert [each.answer for each in together] == [each.answer for each in alone]
    assert uncertainties(together) == pytest.approx(uncertainties(alone), abs=1e-4)
    wait_until(lambda: set(threading.enumerate()) <= threads)


async def test_streams_share_their_steps(own):
    streams = [last_of(own.astream(*row[:2], max_new_tokens=40)) for row in ROWS[:8]]
    with counting_passes(own) as passes, held_at_first_pass(own) as hold:
        await hold.release_after(asyncio.gather(*streams))
    assert (1, 8) in passes
    assert len(passes) < 8 * 40 / 3


@pytest.mark.parametrize("ahead", [[LONG], ROWS * 2], ids=["a long context", "a batch"])
async def test_a_short_call_is_served_before_the_pass_in_flight_ends(own, ahead):
    rows = [(question, [str(number), *context], answer) for number, (question, context, answer) in enumerate(ahead)]
    expected = uncertainties([*own.score_batch(rows), own.score(QUESTION, "Built in 1998.", RIGHT)])
    ended = []
    with (
        own._backend._model.layers[2].register_forward_hook(lambda _layer, inputs, _: ended.append(inputs[0].shape[1])),
        held_at_first_pass(own) as hold,
    ):
        batch = asyncio.ensure_future(own.ascore_batch(rows))
        await asyncio.sleep(0)
        short = await hold.release_after(own.ascore(QUESTION, "Built in 1998.", RIGHT))
        assert uncertainties([*await batch, short]) == pytest.approx(expected, abs=1e-4)
    assert ended[0] < 160 < ended[1]


async def test_async_calls_take_no_thread_each_and_cancelled_ones_stop(own):
    with counting_passes(own) as passes, held_at_first_pass(own) as hold:
        threads = threading.active_count()
        tasks = [asyncio.create_task(own.ascore(f"{number}?", [str(number), *LONG[1]], RIGHT)) for number in range(100)]
        await asyncio.sleep(0)
        hold.wait()
        assert threading.active_count() <= threads + 1
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        assert (await hold.release_after(own.ascore(*ROWS[0]))).status == "scored"
        wait_until_idle(own)
    assert len(passes) == 2


async def test_a_stream_that_is_left_stops_and_leaves_nothing(own, model):
    with counting_passes(own) as passes:
        stream, astream = (each(QUESTION, PASSAGE, max_new_tokens=3000) for each in (own.stream, own.astream))
        next(stream)
        await anext(astream)
        stream.close()
        await astream.aclose()
        await asyncio.sleep(0)
        wait_until_idle(own)
    assert tokens_in(passes) < 1000
    assert_clean(own, model)


def test_a_pass_that_does_not_fit_is_split(own, model):
    expected = uncertainties(own.score_batch(ROWS))

    def run_out(_module, inputs):
        if inputs[0].shape[1] > 160:
            raise torch.OutOfMemoryError("out of memory")

    with model.model.layers[2].register_forward_pre_hook(run_out):
        assert uncertainties(own.score_batch(ROWS)) == pytest.approx(expected, abs=1e-4)
    assert_clean(own, model)


@pytest.mark.parametrize("fault", [RuntimeError("the kernel broke"), MemoryError("the kernel broke")])
def test_an_exception_becomes_a_status(own, model, fault):
    def fail(*_):
        raise fault

    with model.model.layers[1].register_forward_pre_hook(fail):
        scores = [own.answer(QUESTION, PASSAGE), own.score(*ROWS[0]), *own.stream(QUESTION, PASSAGE)]
    assert [each.status for each in scores] == ["error"] * 3
    assert all("the kernel broke" in each.detail for each in scores)
    assert_clean(own, model)


async def test_one_callers_exception_in_a_shared_pass_is_that_callers_alone(own, model):
    def fail(_module, inputs):
        if POISON in inputs[0]:
            raise RuntimeError("the kernel broke")

    rows = [ROWS[0], (QUESTION, f"{PASSAGE} ~", RIGHT), (QUESTION, PASSAGE, RIGHT), ROWS[1]]  # two begin alike
    expected = uncertainties(own.score_batch(rows))
    with model.get_input_embeddings().register_forward_pre_hook(fail), held_at_first_pass(own) as hold:
        scores = await hold.release_after(asyncio.gather(*(own.ascore(*row) for row in rows)))
    assert uncertainties(scores) == pytest.approx([expected[0], None, *expected[2:]], abs=1e-4)


def test_an_interrupt_frees_the_model(own, model):
    def interrupt(*_):
        raise KeyboardInterrupt

    with model.model.layers[1].register_forward_pre_hook(interrupt), pytest.raises(KeyboardInterrupt):
        own.answer(QUESTION, PASSAGE)
    assert_clean(own, model)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_forked_from_a_busy_scorer_scores(own):
    expected, stream = own.score(*ROWS[0]).uncertainty, own.stream(QUESTION, PASSAGE, max_new_tokens=3000)
    next(stream)

    def in_the_child():
        assert own.score(*ROWS[0]).uncertainty == pytest.approx(expected, abs=1e-4)
        assert "forked" in next(stream).detail

    child = multiprocessing.get_context("fork").Process(target=in_the_child, daemon=True)
    child.start()
    assert isinstance(next(stream), str)
    stream.close()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_states_that_are_not_finite_give_an_error_for_that_row_alone(own, model):
    model.get_input_embeddings().weight.data[POISON] = torch.inf
    bad, good = own.score_batch([(QUESTION, f"~ {PASSAGE}", RIGHT), (QUESTION, PASSAGE, RIGHT)])
    assert (bad.status, good.status) == ("error", "scored")
    assert "not finite" in bad.detail


def test_calls_leave_no_objects_behind(own):
    def blocks_after(calls):
        for number in range(calls):
            own.score(QUESTION, f"{PASSAGE} {number}", RIGHT)
        wait_until_idle(own)
        gc.collect()
        return sys.getallocatedblocks()

    settled, second, third = (blocks_after(calls) for calls in (100, 150, 150))
    assert min(second - settled, third - second) < 150  # a leak grows both times, and another thread's work does not
