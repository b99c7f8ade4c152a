import ctypes
import sys
from pathlib import Path

# pyarrow's wheel loads the system's C++ library, which can be too old for conda's torch.
if (_own_library := Path(sys.prefix, "lib/libstdc++.so.6")).exists():
    ctypes.CDLL(str(_own_library))
