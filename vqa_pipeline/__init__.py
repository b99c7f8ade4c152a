import ctypes
import sys
import time
from pathlib import Path

STARTED = time.time()  # before the code that a stage runs is imported

# pyarrow's wheel loads the system's C++ library, which can be too old for conda's torch.
if (_own_library := Path(sys.prefix, "lib/libstdc++.so.6")).exists():
    ctypes.CDLL(str(_own_library))
