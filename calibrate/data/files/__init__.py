"""Users' files as rows."""

from .reader import Data, iter_rows, list_faults, name_of, read_rows

__all__ = ["Data", "iter_rows", "list_faults", "name_of", "read_rows"]
