"""A script that removes a program's scratch files, which may hold patient data, once that program ends.

The paths come on standard input, which closes however the program ends. Most are gone by then.
"""

import os
import sys

if __name__ == "__main__":
    for path in filter(os.path.exists, sys.stdin.buffer.read().split(b"\0")):
        if os.path.isdir(path):
            import shutil

            shutil.rmtree(path, ignore_errors=True)
        else:
            os.remove(path)
