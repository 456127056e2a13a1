"""Stored weights go back to the disk unchanged."""

import os
import sys
from pathlib import Path

import pytest
import torch
from psutil import disk_partitions
from safetensors.torch import load_file, save_file

from featuregap_rag.engine.paging import page_out


def resident_megabytes(path):
    """Return how much of the file this process holds in memory."""
    lines = Path("/proc/self/smaps").read_text().partition(str(path))[2].splitlines()
    kilobytes = next(line.split()[1] for line in lines if line.startswith("Rss:"))
    return int(kilobytes) / 1024


@pytest.fixture
def checkpoint(tmp_path):
    path = tmp_path / "weights.safetensors"
    save_file({"weights": torch.arange(2**22, dtype=torch.float32)}, path)  # 16 MB
    with path.open("rb+") as file:
        os.fsync(file.fileno())  # the system keeps pages that are not written yet
    return path


def test_paging_out_loses_no_value_not_even_a_changed_one(checkpoint):
    mapped = load_file(checkpoint)["weights"]
    mapped[1_000_000] = -1
    in_memory = mapped.clone()
    expected = mapped.clone()

    page_out(mapped)
    page_out(in_memory)

    assert torch.equal(mapped, expected)
    assert torch.equal(in_memory, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is told")
def test_paging_out_frees_the_memory_of_mapped_weights(checkpoint):
    if any(part.fstype == "tmpfs" and checkpoint.is_relative_to(part.mountpoint) for part in disk_partitions(all=True)):
        pytest.skip("the file itself is in memory")
    mapped = load_file(checkpoint)["weights"]
    mapped.sum()
    assert resident_megabytes(checkpoint) > 15

    page_out(mapped)

    assert resident_megabytes(checkpoint) < 8
