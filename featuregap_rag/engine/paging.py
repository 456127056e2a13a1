"""Gives back the memory of weights that are mapped from a checkpoint's file."""

import ctypes
import mmap
import sys

import torch

_MADV_PAGEOUT = 21  # which Python's `mmap` does not name


def page_out(tensor: torch.Tensor) -> None:
    """Tell Linux that the tensor's pages are not needed. Its values stay: they are read again if it is used."""
    if sys.platform != "linux" or not tensor.is_cpu:
        return
    before = tensor.data_ptr() % mmap.PAGESIZE
    start = ctypes.c_void_p(tensor.data_ptr() - before)
    ctypes.CDLL(None).madvise(start, ctypes.c_size_t(before + tensor.nbytes), _MADV_PAGEOUT)
